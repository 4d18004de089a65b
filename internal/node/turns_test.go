package node

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
)

func TestATurnEndsWhenDoneOrOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one := turns{semaphore.NewWeighted(1)}
		waitFor := func(want time.Duration) (done func()) {
			t.Helper()
			start := time.Now()
			done, err := one.take(t.Context())
			if waited := time.Since(start); err != nil || waited != want {
				t.Fatalf("waited %v, not %v: %v", waited, want, err)
			}
			return done
		}
		waitFor(0)()
		overdue := waitFor(0)
		waitFor(longestTurn)
		// Its turn is over, so this must not end another's.
		overdue()
		waitFor(longestTurn)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := one.take(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("a caller that has left got %v", err)
		}
	})
}
