package control

import (
	"context"
	"errors"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// transitionLimit bounds a transition. The largest are pauses, at about a second a GiB.
const transitionLimit = 15 * time.Minute

// detach lets a transition go on when its caller hangs up.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), transitionLimit)
}

// An audience says which sandboxes exist for a caller.
type audience func(*sandbox.Sandbox) bool

func ownedBy(team string) audience {
	return func(sb *sandbox.Sandbox) bool { return sb.TeamID == team && !sb.Hidden }
}

func anyTeam(sb *sandbox.Sandbox) bool    { return !sb.Hidden }
func hiddenOnly(sb *sandbox.Sandbox) bool { return sb.Hidden }
func everything(*sandbox.Sandbox) bool    { return true }

type action func(context.Context, *sandbox.Sandbox) error

// locked runs act on the current record of a sandbox, in any phase, under its lock.
func (c *Control) locked(ctx context.Context, sees audience, id string, act action) error {
	unlock, err := c.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	ctx, cancel := detach(ctx)
	defer cancel()

	sb, err := c.store.Sandbox(ctx, id)
	if errors.Is(err, sandbox.ErrNotFound) {
		c.withdraw(id)
	}
	if err != nil {
		return err
	}
	if !sees(sb) {
		return sandbox.NotFound(id)
	}
	c.publish(sb)
	return act(ctx, sb)
}

// change is locked for a sandbox that is Running, Paused or Suspended.
func (c *Control) change(ctx context.Context, sees audience, id string, act action) error {
	return c.locked(ctx, sees, id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		sb, err := c.settled(ctx, sb)
		if err != nil {
			return err
		}
		return act(ctx, sb)
	})
}

// commit swaps a record for an edited copy, together with the given steps. It
// returns the record as it then stands.
func (c *Control) commit(ctx context.Context, sb *sandbox.Sandbox, edit func(*sandbox.Sandbox), steps ...store.Step) (*sandbox.Sandbox, error) {
	next := *sb
	next.Version++
	next.Owner = c.instance
	edit(&next)
	if err := c.store.Apply(ctx, append(steps, store.Swap(&next))...); err != nil {
		return sb, err
	}
	var err error
	if mustOutlivePowerLoss(sb.Phase, next.Phase) {
		err = c.store.Sync()
	}
	c.publish(&next)
	c.release(sb, &next)
	return &next, err
}

// mustOutlivePowerLoss picks the changes whose loss would roll a resumed sandbox
// back to its saved state, or give a saved one the wrong deadline.
func mustOutlivePowerLoss(from, to sandbox.Phase) bool {
	return from == sandbox.Resuming && to == sandbox.Running || from == sandbox.Suspended && to.Settled()
}

// remove deletes a record, together with the given steps.
func (c *Control) remove(ctx context.Context, sb *sandbox.Sandbox, steps ...store.Step) error {
	if err := c.store.Apply(ctx, append(steps, store.Delete(sb))...); err != nil {
		return err
	}
	c.withdraw(sb.ID)
	c.release(sb, &sandbox.Sandbox{})
	if sb.Saved.ID == "" && sb.Pending.ID == "" {
		return nil
	}
	return c.store.Sync()
}
