package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"hutch/internal/certs"
	"hutch/internal/datadir"
	"hutch/internal/lobby"
	"hutch/internal/monitor"
	"hutch/internal/share"
)

const (
	headerTimeout = 30 * time.Second
	idleTimeout   = 10 * time.Minute
	maxHeaders    = 128 << 10
)

// lobbyLimits leave descriptors for each connection's way into a guest, and for the
// guests' ways out. A stranger is reckoned at the most that it can make the server buffer.
func lobbyLimits() lobby.Limits {
	files, memory := share.Files(), share.Memory()
	return lobby.Limits{Places: int(min(files/8, memory/(1<<20))), Seats: min(files/6, memory/(256<<10)), Stall: idleTimeout, Idle: 5 * time.Second}
}

// front is where clients reach the server.
type front struct {
	address   datadir.Address
	listeners []net.Listener
	// certificates is nil without TLS.
	certificates certs.Source
}

func newWebServer() *http.Server {
	web := &http.Server{
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaders,
		ErrorLog: monitor.HTTPErrorLog(), Protocols: new(http.Protocols),
		// Under TLS an SDK sends everything down one connection, where each command
		// holds a stream, and where a stalled upload must leave room for the others.
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 4096, MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 4<<20 - 1},
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	return web
}

// boundLeftovers limits the wait for a body that next does not read. On HTTP/1 the
// server reads it before it answers, so a client with no key could hold it for ever.
func boundLeftovers(next http.Handler, patience time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 1 && r.ContentLength != 0 {
			bound := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) }
			defer bound()
			if r.Method == http.MethodGet {
				bound() // A long reply starts before next returns.
			}
		}
		next.ServeHTTP(w, r)
	})
}

// parseOrigin reads --url.
func parseOrigin(text string) (*url.URL, error) {
	origin, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || origin.Hostname() == "" || origin.Scheme != "http" && origin.Scheme != "https" ||
		*origin != (url.URL{Scheme: origin.Scheme, Host: origin.Host}) {
		return nil, errors.New("--url must be like https://hutch.example.com, with no path: signed URLs would lose one")
	}
	return origin, nil
}

func (c *serveCommand) listenAddress() (*net.TCPAddr, error) {
	wanted, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if !wanted.IP.IsLoopback() && !c.TLS.enabled() && !c.TLS.PlainHTTP {
		return nil, fmt.Errorf("on %s, keys and data would cross the network unencrypted: "+
			"add --acme, or --tls-cert and --tls-key, or --plain-http if a proxy with TLS is in front", c.Listen)
	}
	return wanted, nil
}

func (c *serveCommand) listen(ctx context.Context, dir *datadir.Owned) (_ *front, err error) {
	wanted, err := c.listenAddress()
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", wanted)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	callers := lobby.New(lobbyLimits())
	f := &front{listeners: []net.Listener{callers.Listener(listener)}}
	defer func() {
		if err != nil {
			f.close()
		}
	}()
	bound := listener.Addr().(*net.TCPAddr)
	if f.address, err = c.address(bound); err != nil || !c.TLS.enabled() {
		return f, err
	}

	if f.certificates, err = c.TLS.open(ctx, dir, f.address, bound, c.Network.CAFile); err != nil {
		return nil, err
	}
	f.listeners[0] = tls.NewListener(f.listeners[0], f.certificates.TLSConfig())
	// Commands on this machine must work whatever the state of DNS and certificates.
	local, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	f.listeners, f.address.Local = append(f.listeners, callers.Listener(local)), "http://"+local.Addr().String()
	return f, nil
}

// address is how clients reach the server. The default domain needs no DNS, since
// browsers and curl resolve every name under localhost to loopback.
func (c *serveCommand) address(bound *net.TCPAddr) (datadir.Address, error) {
	host, port := bound.IP.String(), strconv.Itoa(bound.Port)
	if bound.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	local := "http://" + net.JoinHostPort(host, port)
	address := datadir.Address{URL: local, Local: local, Bound: bound.String(), Domain: "localhost:" + port}
	if c.URL != "" {
		origin, err := parseOrigin(c.URL)
		if err != nil {
			return address, err
		}
		if address.URL = origin.String(); net.ParseIP(origin.Hostname()) == nil {
			address.Domain = origin.Host
		}
	}
	address.Domain = cmp.Or(c.Domain, address.Domain)
	if c.URL == "" && c.TLS.enabled() {
		address.URL = "https://" + address.Domain
		if told := cmp.Or((&url.URL{Host: address.Domain}).Port(), "443"); told != port {
			slog.Warn("clients are told another port than the one listened on: forward it, or add the port to --domain", "url", address.URL, "listen", bound.String())
		}
	}
	return address, nil
}

func (f *front) serve(web *http.Server, fail func(error)) {
	web.Handler = boundLeftovers(web.Handler, headerTimeout)
	lobby.Install(web)
	for _, listener := range f.listeners {
		go func() { fail(web.Serve(listener)) }()
	}
}

// await returns once clients can connect.
func (f *front) await(ctx context.Context) error {
	if f.certificates == nil {
		return nil
	}
	return f.certificates.Await(ctx)
}

func (f *front) close() {
	for _, listener := range f.listeners {
		_ = listener.Close()
	}
	if f.certificates != nil {
		f.certificates.Close()
	}
}
