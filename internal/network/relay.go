package network

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"hutch/internal/tunnel"
)

const (
	// Of one connection from a guest, if that speaks HTTP/2 and the server does not.
	maxUpstreams = 16
	idleTimeout  = 5 * time.Minute
)

// A guest must not be able to fill the server's own log.
var discardLog = log.New(io.Discard, "", 0)

// relayHTTP serves a flow request by request. Each must be for the name that the
// flow was allowed by, or a server shared by many sites could be made to hand the
// request, with its secrets, to another.
func (f *flow) relayHTTP(p *policy, head []byte) error {
	var conn net.Conn = &relayedConn{tunnel.Buffered(f.guest, io.MultiReader(bytes.NewReader(head), f.guest)), f}
	scheme := "http"
	if f.route.intercept {
		scheme = "https"
		certificate, err := issueCertificate(p.spec.GetAuthority(), f.route.name)
		if err != nil {
			return err
		}
		secure := tls.Server(conn, &tls.Config{
			Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
		})
		_ = conn.SetDeadline(time.Now().Add(dialTimeout))
		if err := secure.Handshake(); err != nil {
			return fmt.Errorf("it has a header rule, and the client may not trust the certificate that this needs: %w", err)
		}
		_ = conn.SetDeadline(time.Time{})
		conn = secure
	}
	transport := f.newTransport()
	defer transport.CloseIdleConnections()
	server := &http.Server{
		Handler:        http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f.relay(w, r, scheme, transport) }),
		BaseContext:    func(net.Listener) context.Context { return f.ctx },
		MaxHeaderBytes: maxHead,
		IdleTimeout:    idleTimeout,
		ErrorLog:       discardLog,
	}
	// Serve returns once it has taken the one connection, which goes on.
	_ = server.Serve(&oneConn{conn: conn})
	<-f.ctx.Done()
	return nil
}

func (f *flow) newTransport() *http.Transport {
	exit := f.link.network.exit
	dial := func() (net.Conn, error) { return exit.connect(f.ctx, f.route) }
	transport := &http.Transport{
		ForceAttemptHTTP2: true, DisableCompression: true,
		MaxConnsPerHost: maxUpstreams, MaxIdleConnsPerHost: maxUpstreams, IdleConnTimeout: time.Minute,
		TLSHandshakeTimeout: dialTimeout, ExpectContinueTimeout: time.Second,
	}
	if f.route.intercept {
		transport.TLSClientConfig = &tls.Config{RootCAs: exit.roots()}
	} else if f.route.socks == nil && exit.proxied(f.route.target) {
		// Company proxies seldom allow a tunnel to port 80.
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", User: exit.proxy.User, Host: exit.proxy.Host})
		dial = func() (net.Conn, error) { return exit.dialOperatorProxy(f.ctx) }
	}
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return f.link.dialCounted(dial) }
	return transport
}

func (f *flow) relay(w http.ResponseWriter, r *http.Request, scheme string, transport http.RoundTripper) {
	name := f.route.name
	// The operator's proxy goes by the Host, so that must be what was checked.
	host := name
	if !f.route.intercept && f.route.host == "" {
		host = f.to.Addr().String()
	}
	refuse := func(status int, err error) {
		f.link.refuse("request to "+host, err)
		http.Error(w, fmt.Sprintf("Hutch refused the request to %s: %v", host, err), status)
	}
	if hostOf(r) != name {
		refuse(http.StatusMisdirectedRequest, errors.New("its Host is not the name that the connection was opened for"))
		return
	}
	// The first could open a tunnel, and the others echo the headers.
	if r.Method == http.MethodConnect || f.route.intercept && (r.Method == http.MethodTrace || r.Method == "TRACK") {
		refuse(http.StatusMethodNotAllowed, fmt.Errorf("%s is not relayed", r.Method))
		return
	}
	var headers http.Header
	if f.route.intercept {
		var err error
		if headers, err = f.link.policy.Load().headersFor(name); err != nil {
			refuse(http.StatusBadGateway, err)
			return
		}
	}
	// The proxy panics if the answer is cut. HTTP/1.0 has no framing to show that.
	finished := false
	defer func() {
		if !finished && !r.ProtoAtLeast(1, 1) {
			f.end()
		}
	}()
	_ = http.NewResponseController(w).EnableFullDuplex()
	// The server is not to guess a type where the answer has none.
	w.Header()["Content-Type"] = nil
	(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: discardLog,
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.URL = &url.URL{Scheme: scheme, Host: host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
			out.Host = host
			for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.Header[header]; ok {
					out.Header[header] = values
				}
			}
			maps.Copy(out.Header, headers)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if r.Context().Err() == nil {
				refuse(http.StatusBadGateway, unreachable(err))
			}
		},
	}).ServeHTTP(w, r)
	finished = true
}

// relayedConn ends its flow when the HTTP server is done with it.
type relayedConn struct {
	net.Conn
	flow *flow
}

func (c *relayedConn) Close() error {
	c.flow.finishWell()
	c.flow.end()
	return nil
}

// oneConn is a listener with one connection.
type oneConn struct {
	conn  net.Conn
	taken atomic.Bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken.Swap(true) {
		return nil, net.ErrClosed
	}
	return l.conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
