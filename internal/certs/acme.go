package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/caddyserver/certmagic"

	"hutch/internal/clock"
)

const awaitInterval = 100 * time.Millisecond

// ACME says what to ask of which authority.
type ACME struct {
	// Names get a certificate each, and a wildcard needs DNSHook. The first is for
	// clients that ask for no name.
	Names []string
	// Directory is the authority's URL. Roots, unless nil, are what to trust there.
	Directory string
	Roots     *x509.CertPool
	Email     string
	// Dir keeps the account and the certificates.
	Dir string
	// DNSHook is a program that publishes DNS-01 challenges. Without one, the
	// authority calls the server, which listens on Listener, for TLS-ALPN-01.
	DNSHook  string
	Listener *net.TCPAddr
	// Resolvers replace the zone's own servers as where to wait for a challenge.
	Resolvers []string
}

type managed struct {
	names  []string
	cache  *certmagic.Cache
	config *certmagic.Config
	stop   context.CancelFunc
}

// FromACME serves the certificates that it has kept, and obtains or renews them in
// the background, so that an authority that is down never stops a restart.
func FromACME(ctx context.Context, acme ACME) (Source, error) {
	m, log := &managed{names: acme.Names}, libraryLog()
	m.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return m.config, nil },
		Logger:           log,
	})
	m.config = certmagic.New(m.cache, certmagic.Config{
		Storage:            &certmagic.FileStorage{Path: acme.Dir},
		DefaultServerName:  acme.Names[0],
		FallbackServerName: acme.Names[0],
		// Stapling would make every start wait for the authority.
		OCSP:   certmagic.OCSPConfig{DisableStapling: true},
		Logger: log,
	})
	issuer := certmagic.ACMEIssuer{
		CA: acme.Directory, TrustedRoots: acme.Roots, Email: acme.Email, Agreed: true, Logger: log,
		DisableHTTPChallenge: true, ListenHost: acme.Listener.IP.String(), AltTLSALPNPort: acme.Listener.Port,
	}
	if acme.DNSHook != "" {
		issuer.DNS01Solver = &certmagic.DNS01Solver{DNSProvider: dnsHook(acme.DNSHook), Resolvers: acme.Resolvers, Logger: log}
	}
	m.config.Issuers = []certmagic.Issuer{certmagic.NewACMEIssuer(m.config, issuer)}
	ctx, m.stop = context.WithCancel(ctx)
	if err := m.config.ManageAsync(ctx, acme.Names); err != nil {
		m.Close()
		return nil, fmt.Errorf("load the certificates in %s: %w", acme.Dir, err)
	}
	return m, nil
}

func (m *managed) TLSConfig() *tls.Config {
	config := m.config.TLSConfig()
	config.NextProtos = append(protocols(), config.NextProtos...)
	return config
}

func (m *managed) Current() (leaves []*x509.Certificate) {
	for _, name := range m.names {
		if found := m.cache.AllMatchingCertificates(name); len(found) > 0 {
			leaves = append(leaves, slices.MaxFunc(found, func(a, b certmagic.Certificate) int {
				return a.Leaf.NotAfter.Compare(b.Leaf.NotAfter)
			}).Leaf)
		}
	}
	return leaves
}

func (m *managed) Await(ctx context.Context) error {
	if len(m.Current()) < len(m.names) {
		slog.InfoContext(ctx, "waiting for TLS certificates", "names", m.names)
	}
	for len(m.Current()) < len(m.names) {
		if err := clock.Sleep(ctx, awaitInterval); err != nil {
			return err
		}
	}
	return nil
}

func (m *managed) Close() {
	m.stop()
	m.cache.Stop()
}
