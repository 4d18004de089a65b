package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"hutch/internal/auth"
	"hutch/internal/clock"
	"hutch/internal/lobby"
	"hutch/internal/share"
	"hutch/internal/tunnel"
)

// Weights are estimates of the memory that a request holds, in bytes.
const (
	// callWeight covers goroutines, buffers and small messages.
	callWeight = 64 << 10
	// transferWeight is for a file, a tunnel or a port, whose bytes pass through one buffer.
	transferWeight = 256 << 10

	// budgetPatience is how long a request waits for room. It is less than
	// answerLimit, or the wait would be taken for a broken link.
	budgetPatience = 3 * time.Second
	slowestRecheck = 100 * time.Millisecond
)

var errNoRoom = errors.New("the open requests of this sandbox, or of its team, hold their whole share of the server's memory: read or close some")

// A budget is the memory for a kind of request, shared by teams and then by their sandboxes.
type budget struct {
	pool *share.Pool
	// leastWeight keeps the requests within the descriptors, of which each takes one.
	leastWeight int64
	patience    time.Duration
	// turns counts large gatherings, not bytes.
	turns *budget
}

func newBudget(bytes int64) *budget {
	return &budget{pool: share.NewPool(bytes), leastWeight: bytes / (share.Files() / 4), patience: budgetPatience, turns: newTurns(bytes)}
}

// A use is something that a request holds memory for.
type use int

const (
	forItself use = iota
	forRequest
	// forReply is the largest whole reply from the agent, and forMessage the latest of a stream.
	forReply
	forMessage
	// forGathered is the messages that are kept to make one reply.
	forGathered
	uses
)

// An account is what one request has taken of a budget.
type account struct {
	*budget
	team, sandbox string
	open          *atomic.Int64

	mu     sync.Mutex
	held   [uses]int64
	closed bool
}

// admit counts a request among those that are open to a sandbox, until the account is closed.
func (g *Gateway) admit(ctx context.Context, l *link, open *atomic.Int64, from *budget, weight int64) (*account, *statusError) {
	s := l.route.Sandbox()
	a := &account{budget: from, team: s.TeamID, sandbox: s.ID, open: open}
	var reason string
	switch {
	case open.Add(1) > g.limits.Requests:
		reason = fmt.Sprintf("the sandbox has %d requests open, streams included, which is the limit", g.limits.Requests)
	case a.hold(ctx, forItself, max(weight, from.leastWeight)) != nil:
		reason = errNoRoom.Error()
	default:
		return a, nil
	}
	a.close()
	return nil, &statusError{Code: http.StatusTooManyRequests, Message: reason}
}

// admitToPort keeps visitors apart, so that they cannot lock a sandbox's owner out.
func (g *Gateway) admitToPort(r *http.Request, l *link) (*account, *statusError) {
	s := l.route.Sandbox()
	token := r.Header.Get(accessHeader)
	isOwner := token != "" && g.master.Check(auth.SandboxAccess, s.ID, token)
	// Whoever has come this far with a private sandbox has its traffic token.
	if isOwner || s.Network.Ingress.Private {
		lobby.Admit(r.Context(), s.TeamID)
	}
	if isOwner {
		return g.admit(r.Context(), l, &l.portRequests, g.owners, transferWeight)
	}
	return g.admit(r.Context(), l, &l.ports.requests, g.visitors, transferWeight)
}

// hold sets the weight of one use, and waits a little for room if that is more.
func (a *account) hold(ctx context.Context, u use, weight int64) error {
	if a.tryHold(u, weight) {
		return nil
	}
	for pause, since := time.Millisecond, time.Now(); !a.tryHold(u, weight); pause = min(2*pause, slowestRecheck) {
		if time.Since(since) > a.patience {
			return exhausted(errNoRoom)
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// raise is hold for a use that keeps what it has paid for.
func (a *account) raise(ctx context.Context, u use, weight int64) error {
	a.mu.Lock()
	weight = max(weight, a.held[u])
	a.mu.Unlock()
	return a.hold(ctx, u, weight)
}

func (a *account) tryHold(u use, weight int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch more := weight - a.held[u]; {
	case more == 0:
	case a.closed, more > 0 && !a.pool.Take(more, a.team, a.sandbox):
		return false
	case more < 0:
		a.pool.Give(-more, a.team, a.sandbox)
	}
	a.held[u] = weight
	return true
}

func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	var total int64
	for _, weight := range a.held {
		total += weight
	}
	a.pool.Give(total, a.team, a.sandbox)
	a.held, a.closed = [uses]int64{}, true
	a.open.Add(-1)
}

func isTransfer(r *http.Request) bool {
	return r.URL.Path == "/files" || r.URL.Path == "/v1/files" || r.URL.Path == tunnel.Path
}
