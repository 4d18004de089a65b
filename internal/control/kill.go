package control

import (
	"context"
	"errors"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// Kill ends a running or paused sandbox for good.
func (c *Control) Kill(ctx context.Context, team, id string) error {
	_, repeated := earlierEffect[bool](ctx)
	err := c.locked(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if err := c.giveWay(ctx, sb); isStale(err) {
			return err
		}
		return c.kill(ctx, sb, noteEffect(ctx, true))
	})
	if repeated && errors.Is(err, sandbox.ErrNotFound) {
		return nil
	}
	return err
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
