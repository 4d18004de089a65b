package control

import (
	"context"
	"time"

	"hutch/internal/clock"
)

// A signal wakes a background loop. Signals that it has not yet seen merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await waits for the signal, for at most d. It reports false if ctx has ended.
func (s signal) await(ctx context.Context, d time.Duration) bool {
	select {
	case <-s:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// backoff paces the looks at something that is expected to change soon.
type backoff time.Duration

func (b *backoff) sleep(ctx context.Context) bool {
	const shortest, longest = backoff(5 * time.Millisecond), backoff(250 * time.Millisecond)
	*b = min(max(*b*3/2, shortest), longest)
	return clock.Sleep(ctx, time.Duration(*b)) == nil
}

// sleepUntil waits for a channel to be closed, and reports false if ctx ends first.
func sleepUntil(ctx context.Context, closed <-chan struct{}) bool {
	select {
	case <-closed:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
