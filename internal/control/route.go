package control

import (
	"context"
	"errors"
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
	// checkPatience bounds the wait for a node to vouch for a route.
	checkPatience = time.Second
	// catchUpWindow covers the time between two rounds, and clocks that differ.
	catchUpWindow = 3 * reconcileInterval
)

// Route is the way to a sandbox from one create or resume until it is next seen to
// stop. It follows the sandbox from node to node. That span has one Route, so the
// pointer can key whatever should last as long.
type Route struct {
	control *Control
	record  atomic.Pointer[sandbox.Sandbox]
	ctx     context.Context //nolint:containedctx // It is the lifetime of the route.
	end     context.CancelFunc
}

func newRoute(c *Control) *Route {
	r := &Route{control: c}
	r.ctx, r.end = context.WithCancel(context.Background())
	return r
}

// Sandbox is the latest record that this instance has seen.
func (r *Route) Sandbox() *sandbox.Sandbox { return r.record.Load() }

// Run names the current run to its node.
func (r *Route) Run() *nodev1.Run { return runOf(r.Sandbox()) }

// Context ends with the route: when the sandbox is killed, paused or lost, or the
// server shuts down. If another instance stops the run, that is found out by the
// next Dial at the latest; otherwise it comes before the stop.
func (r *Route) Context() context.Context { return r.ctx }

// Dial connects to a port of the guest, and waits while the guest is frozen, moving
// or cut off. It gives sandbox.ErrNotFound if the route has ended, and wraps
// syscall.ECONNREFUSED if nothing listens.
func (r *Route) Dial(ctx context.Context, port int) (net.Conn, error) {
	c := r.control
	for pace := backoff(0); r.ctx.Err() == nil; {
		sb := r.Sandbox()
		conn, err := c.dial(ctx, sb, port)
		if isMissing(err) {
			_, err = c.lookUp(ctx, sb.ID, false)
			if now := r.Sandbox(); now.Version != sb.Version && now.Phase.Serving() {
				continue
			} else if err == nil && now.Phase.Serving() {
				c.prompt(sb.NodeID)
				break
			}
		} else if connect.CodeOf(err) != connect.CodeUnavailable {
			return conn, err
		}
		if r.ctx.Err() == nil && !pace.sleep(ctx) {
			return nil, ctx.Err()
		}
	}
	return nil, sandbox.NotFound(r.Sandbox().ID)
}

// dial never reaches a run that may yet be undone.
func (c *Control) dial(ctx context.Context, sb *sandbox.Sandbox, port int) (net.Conn, error) {
	if !sb.Phase.Serving() && sb.Phase != sandbox.Pausing {
		return nil, connect.NewError(connect.CodeNotFound, errors.New("the sandbox is between two runs"))
	}
	p, err := c.peer(ctx, sb.NodeID, false)
	if err != nil || p.client == nil {
		return nil, connect.NewError(connect.CodeUnavailable, errors.New("the sandbox's node cannot be reached"))
	}
	return p.client.Dial(ctx, runOf(sb), port)
}

// PausedError is a sandbox.ErrNotFound for a sandbox that exists, but is paused.
type PausedError struct {
	Sandbox *sandbox.Sandbox
}

func (e *PausedError) Error() string {
	return fmt.Sprintf("sandbox %q was not found among the running ones: it is paused", e.Sandbox.ID)
}

func (e *PausedError) Unwrap() error { return sandbox.ErrNotFound }

// Route finds the way to a running sandbox of any team, without a query if it knows
// of the sandbox. It waits out a pause or a resume, and gives sandbox.ErrConflict
// if ctx ends first. For a paused sandbox it gives a *PausedError.
func (c *Control) Route(ctx context.Context, id string) (*Route, error) {
	return c.route(ctx, id, false)
}

// Wake is Route, but first resumes a sandbox that wakes on traffic. The caller has
// checked the traffic's credentials.
func (c *Control) Wake(ctx context.Context, id string) (*Route, error) {
	return c.route(ctx, id, true)
}

func (c *Control) route(ctx context.Context, id string, wake bool) (*Route, error) {
	if r := c.published(id).route; r != nil {
		if sb := r.Sandbox(); !sb.Hidden && sb.Phase.Serving() && c.stillRuns(ctx, sb) {
			return r, nil
		}
	}
	r, err := c.lookUp(ctx, id, wake)
	if known := c.published(id).route; errors.Is(err, sandbox.ErrUnavailable) && known != nil && !known.Sandbox().Hidden {
		// Its Dial holds the request until the store, the node or some room is back.
		return known, nil
	}
	return r, err
}

// stillRuns asks the node, since another instance may have stopped the run a moment
// ago. Unlike the store, the node is needed for the request anyway.
func (c *Control) stillRuns(ctx context.Context, sb *sandbox.Sandbox) bool {
	if c.alone() {
		return true
	}
	p := c.knownPeer(sb.NodeID)
	if p == nil {
		return false
	}
	status, err := p.find(ctx, runOf(sb), checkPatience)
	return err == nil && !status.GetFrozen()
}

// lookUp gives the route as the store has it.
func (c *Control) lookUp(ctx context.Context, id string, wake bool) (r *Route, err error) {
	err = c.change(ctx, anyTeam, id, func(ctx context.Context, sb *sandbox.Sandbox) (err error) {
		switch {
		case sb.Phase == sandbox.Running:
		case sb.Moving():
			c.prompt(sb.NodeID)
		case !wake || !sb.WakesOnTraffic():
			err = &PausedError{sb}
		case sb.Phase == sandbox.Suspended:
			_, err = c.awake(ctx, sb)
		default:
			_, err = c.resumeFor(ctx, sb, max(sb.Timeout, shortestWake), ResumeOptions{})
		}
		if err == nil {
			r = c.published(id).route
		}
		return err
	})
	return r, err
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

// JustStarted gives the ids of the sandboxes that other instances have started so
// lately that Running may lack them.
func (c *Control) JustStarted(ctx context.Context) ([]string, error) {
	if c.alone() {
		return nil, nil
	}
	return c.store.StartedSince(ctx, time.Now().Add(-catchUpWindow))
}
