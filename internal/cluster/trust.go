// Package cluster carries the calls between control and nodes over mutual TLS.
// Its Client stands in for a node that is in another process, so control and the
// gateway run the same code on one machine and on many.
//
// Calls share an HTTP/2 connection, whose pings find a partition. Each byte stream
// has a connection to itself: a guest that stops reading then holds up nobody else,
// and TCP carries the stream over a partition that ends.
package cluster

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"
)

// MinKeyLength is the fewest characters of a cluster key.
const MinKeyLength = 32

const (
	controlName = "control.hutch"
	nodeSuffix  = ".node.hutch"
)

// Identity is one process's place in a cluster.
type Identity struct {
	certificate tls.Certificate
	authority   *x509.CertPool
}

// ControlIdentity is that of every control instance.
func ControlIdentity(key, installation string) (*Identity, error) {
	return newIdentity(key, installation, controlName)
}

// NodeIdentity is that of the node with an id.
func NodeIdentity(key, installation, id string) (*Identity, error) {
	return newIdentity(key, installation, id+nodeSuffix)
}

// newIdentity derives the authority, and has it sign a key that never leaves this
// process. Since the installation is read from the bucket, a node with the wrong
// bucket cannot be reached, and so is never told to collect it.
func newIdentity(key, installation, name string) (*Identity, error) {
	if len(key) < MinKeyLength {
		return nil, fmt.Errorf("the cluster key must have at least %d characters", MinKeyLength)
	}
	seed, err := hkdf.Key(sha256.New, []byte(key), []byte(installation), "hutch cluster authority", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	authorityKey := ed25519.NewKeyFromSeed(seed)
	// Nothing expires, since whoever has the cluster key can sign anew.
	from, until := time.Unix(0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	root := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "Hutch cluster"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	signed, err := x509.CreateCertificate(rand.Reader, root, root, authorityKey.Public(), authorityKey)
	if err != nil {
		return nil, err
	}
	if root, err = x509.ParseCertificate(signed); err != nil {
		return nil, err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	signed, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{
		DNSNames: []string{name}, NotBefore: from, NotAfter: until, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, root, public, authorityKey)
	id := &Identity{certificate: tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}, authority: x509.NewCertPool()}
	id.authority.AddCert(root)
	return id, err
}

func (id *Identity) clientTLS(server string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate}, RootCAs: id.authority, ServerName: server,
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
}

// serverTLS admits the members whose names end in callers.
func (id *Identity) serverTLS(callers string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: id.authority,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !strings.HasSuffix(callerName(&state), callers) {
				return errors.New("the caller has the wrong role")
			}
			return nil
		},
	}
}

func callerName(state *tls.ConnectionState) string {
	return strings.Join(state.PeerCertificates[0].DNSNames, ",")
}
