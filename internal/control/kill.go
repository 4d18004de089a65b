package control

import (
	"context"
	"errors"
	"sync"
	"time"

	"hutch/internal/clock"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// killPatience is how long a kill queues behind a resume, whose agent may have stalled.
const killPatience = time.Second

// Kill ends a running or paused sandbox for good.
func (c *Control) Kill(ctx context.Context, team, id string) error {
	_, recorded := earlierEffect[bool](ctx)
	queued, done := context.WithCancel(ctx)
	var impatient sync.WaitGroup
	impatient.Go(func() {
		for !recorded && clock.Sleep(queued, killPatience) == nil {
			recorded = c.killResume(ctx, ownedBy(team), id)
		}
	})
	err := c.locked(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if err := c.giveWay(ctx, sb); isStale(err) {
			return err
		}
		return c.kill(ctx, sb, noteEffect(ctx, true))
	})
	done()
	if impatient.Wait(); recorded && errors.Is(err, sandbox.ErrNotFound) {
		return nil
	}
	return err
}

// killResume records the kill of a sandbox that is Resuming, and makes its Start fail.
// Like another instance it does without the lock, whose next holder does the rest.
func (c *Control) killResume(ctx context.Context, sees audience, id string) (recorded bool) {
	ctx, cancel := detach(ctx)
	defer cancel()
	sb, err := c.store.Sandbox(ctx, id)
	if err != nil || !sees(sb) || sb.Phase != sandbox.Resuming {
		return false
	}
	next := c.successor(sb)
	next.Phase = sandbox.Killing
	if c.transact(ctx, sb, next, noteEffect(ctx, true), store.Swap(next)) != nil {
		return false
	}
	c.logUntended(id, c.stopRun(ctx, next))
	return true
}

// kill overrides any other intent, so that a sandbox that is stuck can be killed.
func (c *Control) kill(ctx context.Context, sb *sandbox.Sandbox, steps ...store.Step) error {
	if sb.Phase.AtRest() {
		c.forget(ctx, sb.ID, sb.Nodes())
		return c.remove(ctx, sb, steps...)
	}
	_, err := c.begin(ctx, sb, func(next *sandbox.Sandbox) { next.Phase = sandbox.Killing }, steps...)
	return err
}
