package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/clock"
	"hutch/internal/gen/hutchv1"
	"hutch/internal/sandbox"
)

const (
	// outageLimit is how long a call is tried again over a broken link.
	outageLimit = 30 * time.Second
	// answerLimit is how long an agent may be silent before its link is suspected.
	answerLimit = 5 * time.Second

	firstRetry, slowestRetry = 5 * time.Millisecond, 500 * time.Millisecond
)

var errSilent = connect.NewError(connect.CodeUnavailable, errors.New("the sandbox does not answer"))

func processesOf(l *link) hutchv1.ProcessServiceClient {
	return hutchv1.NewProcessServiceClient(l, agentURL, agentOptions)
}

// keyOr gives a call a key if its caller has not, so that it can be repeated.
func keyOr(key string) string {
	return cmp.Or(key, rand.Text())
}

// callAgent makes a call that is safe to repeat, until the agent answers it.
func callAgent[Req, Res any](ctx context.Context, call func(hutchv1.ProcessServiceClient, context.Context, *Req) (*Res, error), req *Req) (*Res, error) {
	l := linkOf(ctx)
	agent, broken := processesOf(l), outage{link: l}
	for limit := answerLimit; ; {
		attempt, stop := l.limit(ctx, limit)
		res, err := call(agent, attempt, req)
		if err != nil && errors.Is(context.Cause(attempt), errSilent) {
			// The agent may be slow, not cut off.
			err, limit = errSilent, min(limit+answerLimit, outageLimit/2)
		}
		stop()
		if err == nil {
			return res, nil
		}
		if err := broken.wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

// An outage is a run of attempts that the link has failed.
type outage struct {
	link  *link
	since time.Time
	pause time.Duration
}

// wait returns nil when it is time for another attempt.
func (o *outage) wait(ctx context.Context, err error) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !blamesLink(err) {
		return err
	}
	if o.since.IsZero() || beingSaved(o.link.route.Sandbox()) {
		o.since = time.Now()
	}
	if time.Since(o.since) >= outageLimit {
		return connect.NewError(connect.CodeUnavailable,
			fmt.Errorf("the link to the sandbox has been broken for %v: %s", outageLimit, fromAgent(err).Message()))
	}
	// The idle connections are likely to have gone the same way.
	o.link.transport.CloseIdleConnections()
	o.pause = min(max(2*o.pause, firstRetry), slowestRetry)
	return clock.Sleep(ctx, o.pause)
}

// blamesLink tells a call that broke off from one that the agent refused.
func blamesLink(err error) bool {
	switch connect.CodeOf(err) {
	case connect.CodeCanceled, connect.CodeDeadlineExceeded:
		// An agent says this when it has lost its half of the connection.
		return true
	case connect.CodeResourceExhausted, connect.CodeUnimplemented:
		return false
	default:
		return !connect.IsWireError(err)
	}
}

func beingSaved(s *sandbox.Sandbox) bool {
	return s.Phase == sandbox.Copying || s.Phase == sandbox.Pausing || s.Moving()
}

// letRun waits until the guest has had that long to run. A guest stands still
// while it is saved, and its silence then says nothing of the link.
func (l *link) letRun(ctx context.Context, duration time.Duration) error {
	for {
		before := l.route.Sandbox()
		if err := clock.Sleep(ctx, duration); err != nil {
			return err
		}
		if after := l.route.Sandbox(); after.Version == before.Version && !beingSaved(after) {
			return nil
		}
	}
}

// afterRunning calls f once the guest has had that long to run, unless it is stopped or ctx ends.
func (l *link) afterRunning(ctx context.Context, duration time.Duration, f func()) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		if l.letRun(ctx, duration) == nil {
			f()
		}
	}()
	return stop
}

// limit ends a context with errSilent once the guest has had that long to run.
func (l *link) limit(ctx context.Context, duration time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	l.afterRunning(ctx, duration, func() { cancel(errSilent) })
	return ctx, func() { cancel(nil) }
}
