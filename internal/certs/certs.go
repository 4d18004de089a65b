// Package certs supplies the server's TLS certificates, from files or by ACME, and
// keeps them current. Listening is left to the caller.
package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
)

// Source is safe for concurrent use.
type Source interface {
	// TLSConfig serves whichever certificates are current at each handshake.
	TLSConfig() *tls.Config
	// Current gives those that are being served.
	Current() []*x509.Certificate
	// Await returns once there is a certificate for every name, or when ctx ends.
	// The server must be serving, since an authority may call it.
	Await(ctx context.Context) error
	// Close stops renewing.
	Close()
}

// protocols are for ALPN, the preferred one first.
func protocols() []string { return []string{"h2", "http/1.1"} }
