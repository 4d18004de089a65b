package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"hutch/internal/sandbox"
)

const (
	// agentURL is the base of every request to an agent. The link decides where it goes.
	agentURL = "http://sandbox"
	// holdLimit is how long a request waits for a sandbox to finish pausing or resuming.
	holdLimit = time.Minute
)

var errMayNotWake = errors.New("the sandbox is paused, and the request lacks the token that wakes it")

// A link is the gateway's way into one run, with its idle connections to the agent.
type link struct {
	route Route
	// ctx is done once the run has ended.
	ctx       context.Context
	transport *http.Transport
	// Of the requests with the access token, those to the agent and those to ports.
	requests, portRequests atomic.Int64
	ports                  portPool
	streams                sync.Map // a process stream's key to its *context.CancelCauseFunc
}

// reach finds the sandbox's run. It wakes the sandbox only for a caller that is allowed.
func (g *Gateway) reach(ctx context.Context, id string, allowed func(*sandbox.Sandbox) bool) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, holdLimit)
	defer cancel()
	route, err := g.sandboxes.Route(ctx, id, func(s *sandbox.Sandbox) error {
		if !allowed(s) {
			return errMayNotWake
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return g.linkTo(route), nil
}

func (g *Gateway) linkTo(route Route) *link {
	if known, ok := g.links.Load(route); ok {
		return known.(*link)
	}
	l := &link{route: route, ctx: route.Context()}
	l.transport = &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return l.dial(ctx, agentPort)
		},
		DisableCompression:     true,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 32 << 10,
		// A small request must fit, so that the guest is woken once for it.
		WriteBufferSize: 16 << 10,
		ReadBufferSize:  16 << 10,
	}
	if known, ok := g.links.LoadOrStore(route, l); ok {
		return known.(*link)
	}
	context.AfterFunc(l.ctx, func() {
		g.links.Delete(route)
		l.transport.CloseIdleConnections()
	})
	return l
}

// dial connects to a port of the guest, waiting while the run is frozen.
func (l *link) dial(ctx context.Context, port int) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, holdLimit)
	defer cancel()
	return l.route.Dial(ctx, port)
}

// Do sends a request to the agent. It follows no redirect.
func (l *link) Do(r *http.Request) (*http.Response, error) {
	reply, err := l.transport.RoundTrip(r)
	if err == nil {
		meterReply(r, reply)
	}
	return reply, err
}
