package main

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"hutch/internal/certs"
	"hutch/internal/datadir"
	"hutch/internal/sandbox"
)

type tlsFlags struct {
	Cert          string   `name:"tls-cert" placeholder:"PEM" type:"path" help:"Serve TLS with this certificate chain. It is reloaded when it changes."`
	Key           string   `name:"tls-key" placeholder:"PEM" type:"path" help:"The key of --tls-cert."`
	ACME          bool     `name:"acme" help:"Get certificates for --domain from an ACME authority, and accept its terms."`
	ACMEEmail     string   `name:"acme-email" placeholder:"ADDRESS" help:"Where the authority may write to you."`
	ACMEDirectory string   `name:"acme-directory" default:"https://acme-v02.api.letsencrypt.org/directory" placeholder:"URL" help:"The authority (default: Let's Encrypt)."`
	ACMEDNSHook   string   `name:"acme-dns-hook" placeholder:"PROGRAM" help:"Publishes DNS challenges, which the wildcard certificate for guests' ports needs."`
	ACMEResolver  []string `name:"acme-resolver" placeholder:"IP[:PORT]" help:"Wait for DNS challenges to show at these servers (default: the zone's own)."`
	PlainHTTP     bool     `name:"plain-http" help:"Allow listening beyond loopback without TLS."`
}

func (f tlsFlags) Validate() error {
	switch {
	case (f.Cert == "") != (f.Key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case f.ACME && f.Cert != "":
		return errors.New("choose either --acme or --tls-cert")
	case f.PlainHTTP && f.enabled():
		return errors.New("--plain-http cannot go with --acme or --tls-cert")
	case !f.ACME && (f.ACMEEmail != "" || f.ACMEDNSHook != "" || len(f.ACMEResolver) > 0):
		return errors.New("the --acme-* settings need --acme")
	}
	return nil
}

func (f tlsFlags) enabled() bool { return f.ACME || f.Cert != "" }

func (f tlsFlags) open(ctx context.Context, dir *datadir.Owned, address datadir.Address, bound *net.TCPAddr, caFile string) (certs.Source, error) {
	origin, err := parseOrigin(address.URL)
	if err != nil || origin.Scheme != "https" {
		return nil, fmt.Errorf("with TLS, clients need a URL like https://hutch.example.com, and --url or --domain gives %q", address.URL)
	}
	host, domain := strings.ToLower(origin.Hostname()), strings.ToLower((&url.URL{Host: address.Domain}).Hostname())
	if !f.ACME {
		source, err := certs.FromFiles(f.Cert, f.Key)
		if err != nil {
			return nil, err
		}
		for _, name := range []string{host, "80-sandbox." + domain} {
			if err := source.Current()[0].VerifyHostname(name); err != nil {
				slog.Warn("the TLS certificate lacks a name that clients will use: check --domain and --url", "error", err)
			}
		}
		return source, nil
	}

	acme := certs.ACME{Directory: f.ACMEDirectory, Email: f.ACMEEmail, Resolvers: f.ACMEResolver, Listener: bound}
	if acme.Names, err = f.acmeNames(host, domain); err != nil {
		return nil, err
	}
	if f.ACMEDNSHook == "" {
		slog.Warn("guests' ports get no certificate without --acme-dns-hook, so only routing headers reach them")
	} else if acme.DNSHook, err = exec.LookPath(f.ACMEDNSHook); err != nil {
		return nil, fmt.Errorf("--acme-dns-hook: %w", err)
	}
	if acme.Roots, err = trustedRoots(caFile); err != nil {
		return nil, err
	}
	if acme.Dir, err = dir.Subdir(datadir.ACME); err != nil {
		return nil, err
	}
	return certs.FromACME(ctx, acme)
}

// acmeNames never has one sandbox's own: authorities publish what they certify, and
// an id is all that opens a sandbox's ports.
func (f tlsFlags) acmeNames(host, domain string) ([]string, error) {
	if sandbox.Hostname(host) == "" || host == "localhost" || f.ACMEDNSHook != "" && (sandbox.Hostname(domain) == "" || domain == "localhost") {
		return nil, errors.New("--acme needs a DNS name: set --domain to one like hutch.example.com")
	}
	switch _, parent, _ := strings.Cut(host, "."); {
	case f.ACMEDNSHook == "":
		return []string{host}, nil
	case parent == domain:
		return []string{"*." + domain}, nil
	default:
		return []string{host, "*." + domain}, nil
	}
}

// trustedRoots adds --ca-file to the host's authorities. Nil means just those.
func trustedRoots(caFile string) (roots *x509.CertPool, err error) {
	if caFile == "" {
		return roots, nil
	}
	more, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	if roots, err = x509.SystemCertPool(); err == nil && !roots.AppendCertsFromPEM(more) {
		err = fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return roots, err
}
