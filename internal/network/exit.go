package network

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

const (
	dialTimeout = 30 * time.Second
	// How long one address gets while there are others to try.
	fallbackTimeout = 4 * time.Second
)

// exit is the host's side of outbound traffic: the operator's settings, and the
// only code that dials from the host's namespace.
type exit struct {
	guard    *guard
	resolver *resolver
	proxy    *url.URL
	noProxy  ranges
	// The operator's certificates in PEM, and those together with the host's.
	certificates []byte
	roots        func() *x509.CertPool

	maxPerGuest int
}

func newExit(cfg Config) (*exit, error) {
	e := &exit{noProxy: cfg.NoProxy, maxPerGuest: cmp.Or(cfg.MaxConnections, defaultMaxConnections)}
	var err error
	if e.maxPerGuest < 0 {
		return nil, fmt.Errorf("a sandbox cannot be limited to %d connections", e.maxPerGuest)
	}
	if e.proxy, err = parseProxyURL(cfg.Proxy); err != nil {
		return nil, err
	}
	if e.certificates, err = readCertificates(cfg.CAFile); err != nil {
		return nil, err
	}
	e.roots = sync.OnceValue(func() *x509.CertPool {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(e.certificates)
		return roots
	})
	if e.resolver, err = newResolver(cfg.DNSServers); err != nil {
		return nil, err
	}
	e.guard, err = newGuard(cfg)
	return e, err
}

func (e *exit) close() { e.guard.host.Close() }

// readCertificates leaves out all else that a file holds, since guests get to
// read the result and the file may hold a key.
func readCertificates(path string) (certificates []byte, err error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the certificates to trust: %w", err)
	}
	content = []byte(strings.TrimPrefix(string(content), "\ufeff"))
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if !x509.NewCertPool().AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return certificates, nil
}

// target is a place to dial whose addresses have passed the guard.
type target struct {
	// The name that addrs were looked up by, if any.
	host string
	// Empty if it is left to a proxy to resolve the name.
	addrs []netip.Addr
	port  uint16
}

// String is what a proxy is asked for.
func (t target) String() string {
	host := t.host
	if host == "" {
		host = t.addrs[0].String()
	}
	return net.JoinHostPort(host, strconv.Itoa(int(t.port)))
}

// resolve turns a name or an address into a target.
func (e *exit) resolve(ctx context.Context, host string, port uint16) (target, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return target{addrs: []netip.Addr{addr}, port: port}, e.guard.check(addr)
	}
	t := target{host: sandbox.Hostname(host), port: port}
	if t.host == "" {
		return t, fmt.Errorf("%q is not a host name", host)
	}
	if t.host == "localhost" || strings.HasSuffix(t.host, ".localhost") {
		return t, fmt.Errorf("%s is a loopback name, and %w", t.host, ErrBlocked)
	}
	addrs, err := e.resolver.addresses(ctx, t.host)
	if err != nil {
		// Behind a company's proxy the host often cannot resolve public names.
		if e.proxy != nil && strings.Contains(t.host, ".") {
			return t, nil
		}
		return t, err
	}
	for _, addr := range addrs {
		if kind := e.guard.closedAs(addr); kind != "" {
			// The sandbox's team reads this, and the address may be an internal one.
			err = fmt.Errorf("the address of %s is %s, and %w", t.host, kind, ErrBlocked)
		} else {
			t.addrs = append(t.addrs, addr)
		}
	}
	// A proxy resolves the name again, and might pick any of its addresses.
	if len(t.addrs) == 0 || err != nil && e.proxied(t) {
		return t, err
	}
	return t, nil
}

// proxied reports whether a target is reached through the operator's proxy.
func (e *exit) proxied(t target) bool {
	return e.proxy != nil && (len(t.addrs) == 0 || slices.ContainsFunc(t.addrs, func(addr netip.Addr) bool { return !e.noProxy.contain(addr) }))
}

// connect dials a route, through the sandbox's own proxy if it has one.
func (e *exit) connect(ctx context.Context, r *route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.socks == nil {
		return e.dial(ctx, r.target)
	}
	conn, err := e.dialSocks(ctx, r.socks, r.target)
	if err != nil {
		return nil, fmt.Errorf("the SOCKS5 proxy %s: %w", r.socks.GetAddress(), err)
	}
	return conn, nil
}

func (e *exit) dial(ctx context.Context, t target) (conn net.Conn, err error) {
	if e.proxied(t) {
		if conn, err = e.dialThroughProxy(ctx, t); err != nil {
			return nil, fmt.Errorf("the operator's proxy: %w", err)
		}
		return conn, nil
	}
	err = errors.New("no address to dial")
	for i, addr := range t.addrs {
		var dialer net.Dialer
		if i < len(t.addrs)-1 {
			dialer.Timeout = fallbackTimeout
		}
		if conn, err = dialer.DialContext(ctx, "tcp4", netip.AddrPortFrom(addr, t.port).String()); err == nil {
			break
		}
	}
	return conn, err
}

func (e *exit) dialAddress(ctx context.Context, address string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%q has no valid port", address)
	}
	t, err := e.resolve(ctx, host, uint16(port))
	if err != nil {
		return nil, err
	}
	return e.dial(ctx, t)
}

// DialPublic dials TCP as a guest with an empty policy would, for requests that
// the node makes on a user's word. It fits http.Transport.DialContext. The error
// for an address that is closed to guests wraps ErrBlocked.
func (n *Network) DialPublic(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return n.exit.dialAddress(ctx, address)
}

// RootCAs holds the host's certificate authorities and the operator's.
func (n *Network) RootCAs() *x509.CertPool { return n.exit.roots() }

// TrustedCertificates gives the PEM certificates that a guest under the policy
// must trust besides its own, or nil.
func (n *Network) TrustedCertificates(p *nodev1.Policy) []byte {
	if p.GetAuthority() == nil {
		return n.exit.certificates
	}
	return slices.Concat(n.exit.certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.GetAuthority().GetCertificate()}))
}
