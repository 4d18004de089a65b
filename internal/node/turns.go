package node

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// longestTurn keeps a guest that is slow to start, or never does, from holding up the rest.
const longestTurn = 250 * time.Millisecond

// turns has a burst of starts take the processors in order. Side by side they
// would take as long in all, and every one would end last.
type turns chan struct{}

func newTurns() turns { return make(turns, 2*runtime.GOMAXPROCS(0)) }

// take waits for a turn. done may be called more than once.
func (t turns) take(ctx context.Context) (done func(), err error) {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	done = sync.OnceFunc(func() { <-t })
	time.AfterFunc(longestTurn, done)
	return done, nil
}
