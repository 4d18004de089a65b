package control

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

const (
	// shortestWake is the least lifetime of a sandbox that traffic resumed.
	shortestWake = 5 * time.Minute
	// frozenRetryDelay paces the dials to a guest that is being saved.
	frozenRetryDelay = 10 * time.Millisecond
)

// Route is the way to one run of a sandbox. A run has one Route, so the pointer
// can key whatever should last as long as the run.
type Route struct {
	control *Control
	record  atomic.Pointer[sandbox.Sandbox]
	ctx     context.Context //nolint:containedctx // It is the lifetime of the run.
	end     context.CancelFunc
}

func newRoute(c *Control) *Route {
	r := &Route{control: c}
	r.ctx, r.end = context.WithCancel(context.Background())
	return r
}

// Sandbox is the latest record of the run.
func (r *Route) Sandbox() *sandbox.Sandbox { return r.record.Load() }

// Run names the run to its node.
func (r *Route) Run() *nodev1.Run { return runOf(r.Sandbox()) }

// Context ends with the run: before it is stopped by a kill or a pause, once it is
// found to be lost, or when the server shuts down.
func (r *Route) Context() context.Context { return r.ctx }

// Dial connects to a port of the guest, and waits while the guest is frozen. It
// gives sandbox.ErrNotFound if the run has ended, and wraps syscall.ECONNREFUSED
// if nothing listens.
func (r *Route) Dial(ctx context.Context, port int) (net.Conn, error) {
	for r.ctx.Err() == nil {
		conn, err := r.control.node.Dial(ctx, r.Run(), port)
		if isMissing(err) {
			r.control.reconcileSoon.raise()
			break
		}
		if connect.CodeOf(err) != connect.CodeUnavailable {
			return conn, err
		}
		select {
		case <-time.After(frozenRetryDelay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, sandbox.NotFound(r.Sandbox().ID)
}

// PausedError is a sandbox.ErrNotFound for a sandbox that exists, but is paused.
type PausedError struct {
	Sandbox *sandbox.Sandbox
}

func (e *PausedError) Error() string {
	return fmt.Sprintf("sandbox %q was not found among the running ones: it is paused", e.Sandbox.ID)
}

func (e *PausedError) Unwrap() error { return sandbox.ErrNotFound }

// Route finds the way to a running sandbox of any team, without a query if it has
// done so before. It waits out a pause or a resume, and gives sandbox.ErrConflict
// if ctx ends first. For a paused sandbox it gives a *PausedError.
func (c *Control) Route(ctx context.Context, id string) (*Route, error) {
	return c.route(ctx, id, false)
}

// Wake is Route, but first resumes a sandbox that wakes on traffic. The caller has
// checked the traffic's credentials.
func (c *Control) Wake(ctx context.Context, id string) (*Route, error) {
	return c.route(ctx, id, true)
}

func (c *Control) route(ctx context.Context, id string, wake bool) (r *Route, err error) {
	if r := c.publishedRoute(id); r != nil {
		if sb := r.Sandbox(); !sb.Hidden && sb.Phase != sandbox.Pausing {
			return r, nil
		}
	}
	err = c.change(ctx, anyTeam, id, func(ctx context.Context, sb *sandbox.Sandbox) (err error) {
		switch {
		case sb.Phase == sandbox.Running:
		case !wake || !sb.WakesOnTraffic():
			err = &PausedError{sb}
		case sb.Phase == sandbox.Suspended:
			_, err = c.awake(ctx, sb)
		default:
			_, err = c.resumeFor(ctx, sb, max(sb.Timeout, shortestWake), ResumeOptions{})
		}
		if err == nil {
			r = c.publishedRoute(id)
		}
		return err
	})
	return r, err
}

func (c *Control) publishedRoute(id string) *Route {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if a := c.active[id]; a != nil {
		return a.route
	}
	return nil
}

// Running gives the routes of all users' running sandboxes, from memory.
func (c *Control) Running() []*Route {
	c.mu.RLock()
	defer c.mu.RUnlock()
	routes := make([]*Route, 0, len(c.active))
	for _, a := range c.active {
		if a.route != nil && !a.record.Hidden {
			routes = append(routes, a.route)
		}
	}
	return routes
}
