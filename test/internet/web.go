package internet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// Request is what a web server says that it was asked.
type Request struct {
	// Server and Client are IP addresses.
	Server, Client string
	Host, URI      string
	Header         http.Header
}

func (i *Internet) serveWeb(t testing.TB) {
	i.Mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(Request{
			Server: ipOf(r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()), Client: ipOf(r.RemoteAddr),
			Host: r.Host, URI: r.RequestURI, Header: r.Header,
		})
	})
	mebibyte := make([]byte, 1<<20)
	i.Mux.HandleFunc("/mib/{count}", func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.PathValue("count"))
		w.Header().Set("Content-Length", strconv.Itoa(count<<20))
		for range count {
			_, _ = w.Write(mebibyte)
		}
	})
	i.Mux.HandleFunc("/count", func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		_ = json.NewEncoder(w).Encode(size)
	})
	server := &http.Server{Handler: i.Mux, ErrorLog: log.New(io.Discard, "", 0)}
	t.Cleanup(func() { _ = server.Close() })
	for _, listener := range []net.Listener{i.Listen(t, ":80"), i.ListenTLS(t, ":443", "h2", "http/1.1")} {
		go func() { _ = server.Serve(listener) }()
	}
	Serve(i.Listen(t, ":7"), func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
}

// ListenTLS is Listen with a certificate for all the names that exist at first.
func (i *Internet) ListenTLS(t testing.TB, address string, protocols ...string) net.Listener {
	t.Helper()
	return tls.NewListener(i.Listen(t, address), &tls.Config{Certificates: []tls.Certificate{i.certificate}, NextProtos: protocols})
}

func (i *Internet) makeCertificates(t testing.TB) {
	issue := func(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		if parent == nil {
			parent, parentKey = template, key
		}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
		must(t, err)
		certificate, err := x509.ParseCertificate(der)
		must(t, err)
		return certificate, key
	}
	ca, caKey := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	server := &x509.Certificate{Subject: pkix.Name{CommonName: "Test server"}}
	for name := range i.names {
		server.DNSNames = append(server.DNSNames, name)
	}
	server, key := issue(server, ca, caKey)
	i.certificate = tls.Certificate{Certificate: [][]byte{server.Raw}, PrivateKey: key}
	i.CA, i.CAFile = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})), filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(i.CAFile, []byte(i.CA), 0o600))
}
