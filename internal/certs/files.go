package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// rereadInterval is how long handshakes go on using what was last read. Reading,
// unlike watching, sees every way of replacing a file, swapped links included.
const rereadInterval = time.Second

type files struct {
	certPath, keyPath string
	served            atomic.Pointer[tls.Certificate]

	// reading guards the rest.
	reading         sync.Mutex
	readAt          time.Time
	certPEM, keyPEM []byte
	complaint       string
}

// FromFiles serves a PEM chain and its key, and follows changes to them. While the
// files are unusable, as between the writing of one and the other, the last good
// pair stays in use.
func FromFiles(certPath, keyPath string) (Source, error) {
	f := &files{certPath: certPath, keyPath: keyPath}
	if _, err := f.read(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *files) read() (changed bool, _ error) {
	f.readAt = time.Now()
	certPEM, certErr := os.ReadFile(f.certPath)
	keyPEM, keyErr := os.ReadFile(f.keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return false, err
	}
	if f.served.Load() != nil && bytes.Equal(certPEM, f.certPEM) && bytes.Equal(keyPEM, f.keyPEM) {
		return false, nil
	}
	bom := []byte("\ufeff")
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(certPEM, bom), bytes.TrimPrefix(keyPEM, bom))
	if err != nil {
		return false, fmt.Errorf("%s and %s are not a certificate and its key: %w", f.certPath, f.keyPath, err)
	}
	f.certPEM, f.keyPEM = certPEM, keyPEM
	f.served.Store(&pair)
	return true, nil
}

func (f *files) current() *tls.Certificate {
	// A slow disk holds up one handshake, not all.
	if f.reading.TryLock() {
		defer f.reading.Unlock()
		if time.Since(f.readAt) >= rereadInterval {
			f.reread()
		}
	}
	return f.served.Load()
}

func (f *files) reread() {
	changed, err := f.read()
	switch {
	case changed:
		slog.Info("serving a new TLS certificate", "expires", f.served.Load().Leaf.NotAfter)
	case err != nil && err.Error() != f.complaint:
		slog.Warn("the TLS certificate cannot be reloaded, so the last one stays in use", "error", err)
	}
	f.complaint = fmt.Sprint(err)
}

func (f *files) TLSConfig() *tls.Config {
	return &tls.Config{
		NextProtos:     protocols(),
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return f.current(), nil },
	}
}

func (f *files) Current() []*x509.Certificate { return []*x509.Certificate{f.current().Leaf} }
func (*files) Await(context.Context) error    { return nil }
func (*files) Close()                         {}
