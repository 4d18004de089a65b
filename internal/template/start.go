package template

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"sync"
	"time"

	"hutch/internal/clock"
)

const (
	readyTimeout = 10 * time.Minute
	// readyByDefault is E2B's wait for a start command with no ready command.
	readyByDefault = "sleep 20"

	firstReadyPause = 20 * time.Millisecond
	lastReadyPause  = 2 * time.Second
)

//go:embed recipes/ready.sh
var readyPrelude string

// startUp runs the start command, and returns with it running once the ready
// command succeeds.
func (b *builder) startUp(ctx context.Context, start, ready string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	user := b.stage.Defaults.User
	if start != "" {
		// A process outlives the call that started it, but it has to exist first.
		started := make(chan struct{})
		markStarted := sync.OnceFunc(func() { close(started) })
		watching.Go(func() {
			defer markStarted()
			if err := b.shell(ctx, start, user, &output{emit: b.logOutput}, markStarted); err != nil {
				cancel(fmt.Errorf("the start command '%.500s' failed: %w", start, err))
			}
		})
		<-started
	}
	if ready == "" {
		ready = readyByDefault
	}
	b.logf("Waiting until this succeeds: %.500s", ready)
	errLate := fmt.Errorf("the ready command '%.500s' did not succeed in %s", ready, readyTimeout)
	waiting, stop := context.WithTimeoutCause(ctx, readyTimeout, errLate)
	defer stop()
	var last error
	for wait := firstReadyPause; ; wait = min(wait*3/2, lastReadyPause) {
		err := b.shell(waiting, readyPrelude+ready, user, &output{}, nil)
		if _, exited := errors.AsType[exitError](err); exited {
			last = err
		} else if waiting.Err() == nil {
			return err
		}
		_ = clock.Sleep(waiting, wait)
		if err := context.Cause(waiting); errors.Is(err, errLate) {
			return errors.Join(err, last)
		} else if err != nil {
			return err
		}
	}
}
