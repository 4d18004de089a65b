package node

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// longestTurn keeps a guest that is slow to start, or never does, from holding up the rest.
const longestTurn = 250 * time.Millisecond

// turns has a burst of starts take the processors in order. Side by side they
// would take as long in all, and every one would end last.
type turns struct{ *semaphore.Weighted }

func newTurns() turns { return turns{semaphore.NewWeighted(int64(2 * runtime.GOMAXPROCS(0)))} }

// take waits for a turn. done may be called more than once.
func (t turns) take(ctx context.Context) (done func(), err error) {
	if err := t.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	done = sync.OnceFunc(func() { t.Release(1) })
	time.AfterFunc(longestTurn, done)
	return done, nil
}
