package control

import (
	"cmp"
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

// detachedAt is no later than a transition's first look at its record.
func detachedAt(ctx context.Context) time.Time {
	deadline, _ := ctx.Deadline()
	return deadline.Add(-transitionLimit)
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

// isStale reports whether another instance has changed a record, or is changing it.
func isStale(err error) bool { return errors.Is(err, store.ErrStale) }

// locked is attempt, repeated for as long as another instance gets in the way.
func (c *Control) locked(ctx context.Context, sees audience, id string, act action) error {
	for pace := backoff(0); ; {
		if err := c.attempt(ctx, sees, id, act); !isStale(err) {
			return err
		}
		if !pace.sleep(ctx) {
			return stillBusy(id)
		}
	}
}

// attempt runs act on the current record of a sandbox, in any phase, under its lock.
func (c *Control) attempt(ctx context.Context, sees audience, id string, act action) error {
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

// successor is the copy that this instance may swap a record for.
func (c *Control) successor(sb *sandbox.Sandbox) *sandbox.Sandbox {
	next := *sb
	next.Version++
	next.Owner = c.instance
	return &next
}

// commit swaps a record for an edited copy, together with the given steps. It
// returns the record as it then stands.
func (c *Control) commit(ctx context.Context, sb *sandbox.Sandbox, edit func(*sandbox.Sandbox), steps ...store.Step) (*sandbox.Sandbox, error) {
	next := c.successor(sb)
	edit(next)
	if err := c.transact(ctx, sb, next, append(steps, store.Swap(next))...); err != nil {
		return sb, err
	}
	var err error
	if mustOutlivePowerLoss(sb.Phase, next.Phase) {
		err = c.store.Sync()
	}
	c.publish(next)
	c.release(sb, next)
	return next, err
}

// apply learns from a choice of node that turns out to be stale.
func (c *Control) apply(ctx context.Context, steps ...store.Step) error {
	err := c.store.Apply(ctx, steps...)
	if errors.Is(err, store.ErrMisplaced) {
		return cmp.Or(c.loadNodes(ctx), err)
	}
	return err
}

// mustOutlivePowerLoss picks the changes whose loss would roll a running sandbox
// back to a saved state, or give a saved one the wrong deadline.
func mustOutlivePowerLoss(from, to sandbox.Phase) bool {
	return (from == sandbox.Resuming || from == sandbox.Pausing) && to == sandbox.Running || from == sandbox.Suspended && to.Settled()
}

// remove deletes a record, together with the given steps.
func (c *Control) remove(ctx context.Context, sb *sandbox.Sandbox, steps ...store.Step) error {
	if err := c.transact(ctx, sb, nil, append(steps, store.Delete(sb))...); err != nil {
		return err
	}
	c.withdraw(sb.ID)
	c.release(sb, &sandbox.Sandbox{})
	if sb.Saved.ID == "" && sb.Pending.ID == "" {
		return nil
	}
	return c.store.Sync()
}
