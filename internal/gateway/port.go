package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hutch/internal/auth"
	"hutch/internal/sandbox"
)

const (
	interpreterPort = 49999

	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"

	// flushInterval is for replies of a known length; the others are never held.
	flushInterval = 20 * time.Millisecond
)

// contextsPath is the part of the interpreter that the SDKs call with no token.
var contextsPath = regexp.MustCompile(`^/contexts(/[A-Za-z0-9-]+(/restart)?)?$`)

// unlogged keeps a guest from filling the server's log.
var unlogged = log.New(io.Discard, "", 0)

// servePort proxies a request to a port of the guest.
func (g *Gateway) servePort(w http.ResponseWriter, r *http.Request, id string, port int) {
	if port == interpreterPort && isPreflight(r) {
		answerPreflight(w, r)
		return
	}
	l, err := g.reach(r.Context(), id, func(s *sandbox.Sandbox) bool { return g.portRefusal(r, s, port) == nil })
	if err != nil {
		refuse(w, r, id, err)
		return
	}
	var memory *account
	refusal := g.portRefusal(r, l.route.Sandbox(), port)
	if refusal == nil {
		memory, refusal = g.admitToPort(r, l)
	}
	if refusal != nil {
		writeSandboxError(w, r, id, refusal.Code, refusal.Message, 0)
		return
	}
	defer memory.close()

	// A server may begin its reply while it still reads the request.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer r.Body.Close()
	// Without this, a type that the guest did not give would be guessed.
	w.Header()["Content-Type"] = nil
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	g.portProxy(r, l, port).ServeHTTP(w, r.WithContext(ctx))
}

// portRefusal says which token a request lacks, if any.
func (g *Gateway) portRefusal(r *http.Request, s *sandbox.Sandbox, port int) *statusError {
	if s.Network.Ingress.Private && !g.master.Check(auth.Traffic, s.ID, r.Header.Get(trafficHeader)) {
		return &statusError{Code: http.StatusForbidden, Message: "The sandbox's ports are private, and E2B-Traffic-Access-Token is missing or wrong"}
	}
	if port == interpreterPort && !runsNoCode(r) && !g.master.Check(auth.SandboxAccess, s.ID, r.Header.Get(accessHeader)) {
		return &statusError{Code: http.StatusUnauthorized, Message: "Running code needs the sandbox's access token, and X-Access-Token is missing or wrong"}
	}
	return nil
}

// runsNoCode lists what is open, so that no spelling of another path gets through.
func runsNoCode(r *http.Request) bool {
	path := r.URL.EscapedPath()
	return r.Header.Get("Upgrade") == "" && (path == "/health" || contextsPath.MatchString(path))
}

func (g *Gateway) portProxy(r *http.Request, l *link, port int) *httputil.ReverseProxy {
	s := l.route.Sandbox()
	return &httputil.ReverseProxy{
		Transport:     l.portTransport(),
		BufferPool:    portBuffers,
		FlushInterval: flushInterval,
		ErrorLog:      unlogged,
		Rewrite:       func(p *httputil.ProxyRequest) { g.rewriteForGuest(p, s, port) },
		ModifyResponse: func(reply *http.Response) error {
			if !sandboxHost.MatchString(strings.ToLower(r.Host)) {
				keepOffOrigin(reply.Header)
			}
			if port == interpreterPort && r.Header.Get("Origin") != "" {
				reply.Header.Set("Access-Control-Allow-Origin", "*")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			switch {
			case l.ctx.Err() != nil || errors.Is(err, sandbox.ErrNotFound):
				refuse(w, r, s.ID, sandbox.ErrNotFound)
			case errors.Is(err, syscall.ECONNREFUSED):
				// The SDKs match these words.
				writeSandboxError(w, r, s.ID, http.StatusBadGateway, "The sandbox is running but port is not open", port)
			default:
				writeSandboxError(w, r, s.ID, http.StatusBadGateway, fmt.Sprintf("The server in the sandbox gave no valid reply: %.200s", err), port)
			}
		},
	}
}

func (g *Gateway) rewriteForGuest(p *httputil.ProxyRequest, s *sandbox.Sandbox, port int) {
	ingress, out := s.Network.Ingress, p.Out
	out.URL.Scheme, out.URL.Host = "http", "localhost:"+strconv.Itoa(port)
	if slices.Contains(ingress.HTTPSPorts, port) {
		out.URL.Scheme = "https"
	}
	// The proxy drops parameters that it cannot parse, but they are not its to judge.
	out.URL.RawQuery = p.In.URL.RawQuery
	if ingress.MaskHost != "" {
		out.Host = strings.ReplaceAll(ingress.MaskHost, "${PORT}", strconv.Itoa(port))
	}

	out.Header["X-Forwarded-For"] = p.In.Header["X-Forwarded-For"]
	p.SetXForwarded()
	if p.In.Header.Get("X-Forwarded-Proto") == "https" {
		out.Header.Set("X-Forwarded-Proto", "https")
	}

	// A token that reached the guest would end up in its forks. An application
	// may have an X-Access-Token of its own, though.
	out.Header.Del(trafficHeader)
	if token := out.Header.Get(accessHeader); token != "" && g.master.Check(auth.SandboxAccess, s.ID, token) {
		out.Header.Del(accessHeader)
	}
}

// keepOffOrigin marks a reply that is served under Hutch's own name. A browser
// cannot navigate with routing headers, but it could find the reply in a cache,
// where it might pass for one of the dashboard's scripts.
func keepOffOrigin(header http.Header) {
	header.Set("Cache-Control", "no-store")
	header.Add("Content-Security-Policy", "sandbox")
	header.Add("Vary", "E2b-Sandbox-Id, E2b-Sandbox-Port")
	header.Set("X-Content-Type-Options", "nosniff")
	for _, bindsOrigin := range []string{"Alt-Svc", "Clear-Site-Data", "Strict-Transport-Security", "Nel", "Report-To"} {
		header.Del(bindsOrigin)
	}
}
