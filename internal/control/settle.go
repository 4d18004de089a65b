package control

import (
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// This file and start.go carry out recorded intents:
//
//	Starting    -> Running    or Killing
//	Resuming    -> Running    or Stopping
//	Pausing     -> Stopping   or back to Running
//	Stopping    -> Paused or Suspended
//	Copying     -> Running
//	Configuring -> Running
//	Killing     -> gone
//
// Each function returns the record as it leaves it, nil if it is gone, and the
// reason if the intent was not met. A record that is left unsettled, because the
// store or the node is away, is taken up again by the reconciler.

// settle carries out the intent that a record holds, if any.
func (c *Control) settle(ctx context.Context, sb *sandbox.Sandbox) (_ *sandbox.Sandbox, err error) {
	for err == nil && sb != nil && !sb.Phase.Settled() {
		switch sb.Phase {
		case sandbox.Starting, sandbox.Resuming:
			sb, err = c.finishStart(ctx, sb)
		case sandbox.Pausing:
			sb, err = c.finishSave(ctx, sb)
		case sandbox.Stopping:
			sb, err = c.finishPause(ctx, sb)
		case sandbox.Copying:
			// Only its caller knew what the copy was for.
			sb, err = c.abandonSave(ctx, sb, nil)
		case sandbox.Configuring:
			sb, err = c.finishConfigure(ctx, sb)
		case sandbox.Killing:
			sb, err = c.finishKill(ctx, sb)
		default:
			err = fmt.Errorf("sandbox %s has the unknown phase %q", sb.ID, sb.Phase)
		}
	}
	return sb, err
}

// settled settles an intent that someone else left, and fails only if no settled
// sandbox comes of it.
func (c *Control) settled(ctx context.Context, sb *sandbox.Sandbox) (_ *sandbox.Sandbox, err error) {
	id := sb.ID
	if err := c.giveWay(ctx, sb); err != nil {
		return nil, err
	}
	if !sb.Phase.Settled() && sb.Owner != c.instance {
		// A new version keeps the former owner, should it live, from recording an outcome.
		if sb, err = c.commit(ctx, sb, func(*sandbox.Sandbox) {}); err != nil {
			return nil, err
		}
	}
	sb, err = c.settle(ctx, sb)
	switch {
	case sb != nil && sb.Phase.Settled():
		return sb, nil
	case sb == nil && err == nil:
		return nil, sandbox.NotFound(id)
	default:
		return nil, err
	}
}

// giveWay fails if a sandbox is in a transition that this instance cannot take up:
// as stale if a living instance is at work on it, or because its node is silent.
func (c *Control) giveWay(ctx context.Context, sb *sandbox.Sandbox) error {
	if sb.Phase.Settled() {
		return nil
	}
	if _, err := c.Reach(ctx, sb.NodeID); err != nil {
		return err
	}
	alive, err := c.isAlive(ctx, sb.Owner)
	if alive {
		return store.ErrStale
	}
	return err
}

// begin records an intent and carries it out.
func (c *Control) begin(ctx context.Context, sb *sandbox.Sandbox, intend func(*sandbox.Sandbox), steps ...store.Step) (*sandbox.Sandbox, error) {
	sb, err := c.commit(ctx, sb, intend, steps...)
	if err != nil {
		return sb, err
	}
	return c.settle(ctx, sb)
}

func (c *Control) finishSave(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	// A durable intent and a durable state are enough for recovery to finish the
	// pause, so the one flush that it needs can overlap the saving.
	flushed := make(chan error, 1)
	go func() { flushed <- c.store.Sync() }()
	described, err := c.checkpoint(ctx, sb, true)
	if flushErr := <-flushed; err == nil {
		err = flushErr
	}
	if ctx.Err() != nil {
		// The intent stands, and the reconciler waits for the same checkpoint.
		return sb, sandbox.Errorf(sandbox.ErrUnavailable, "the sandbox is still being saved after %s, and is paused once that is done", transitionLimit)
	}
	if err != nil {
		return c.abandonSave(ctx, sb, err)
	}
	if sb.Pending.Memory {
		c.note(ctx, sb, "info", "The sandbox was paused with its memory.")
	} else {
		c.note(ctx, sb, "info", "The sandbox was paused with its files only.")
	}
	return c.commit(ctx, sb, func(next *sandbox.Sandbox) {
		next.Phase, next.PausedAt = sandbox.Stopping, store.Now()
		next.Saved, next.Pending = sb.Pending, sandbox.SavedState{}
	}, described)
}

// abandonSave gives up the pending state, for the node's reason if there is one.
func (c *Control) abandonSave(ctx context.Context, sb *sandbox.Sandbox, cause error) (*sandbox.Sandbox, error) {
	const summary = "the sandbox could not be saved, and goes on running"
	switch {
	case isMissing(cause):
		return c.lose(ctx, sb, runVanished)
	case connect.CodeOf(cause) == connect.CodeResourceExhausted:
		cause = sandbox.Errorf(sandbox.ErrNoSpace, "%s: %s", summary, reason(cause))
	default:
		cause = nodeError(summary, cause)
	}
	if cause != nil {
		c.note(ctx, sb, "error", "%v", cause)
	}
	// The record comes first: were the run thawed while a pause is on record,
	// recovery could finish that pause with a state that the run has left behind.
	sb, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) {
		next.Phase, next.Pending, next.Suspension = sandbox.Running, sandbox.SavedState{}, ""
	})
	if err != nil {
		return sb, errors.Join(cause, err)
	}
	if c.thaw(ctx, sb) != nil {
		c.prompt(sb.NodeID)
	}
	return sb, cause
}

func (c *Control) finishPause(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	if err := c.stopRun(ctx, sb); err != nil {
		return sb, err
	}
	return c.commit(ctx, sb, markAtRest)
}

func (c *Control) finishConfigure(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	// If the settings no longer make a policy, the sandbox gets none and reaches nothing.
	policy, cause := c.policy(ctx, sb)
	if err := c.setPolicy(ctx, sb, policy); isMissing(err) {
		return c.lose(ctx, sb, runVanished)
	} else if err != nil {
		return sb, nodeError("the network policy is not yet in force", err)
	}
	sb, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) { next.Phase = sandbox.Running })
	return sb, errors.Join(cause, err)
}

func (c *Control) finishKill(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	if err := c.stopRun(ctx, sb); err != nil {
		return sb, err
	}
	c.forget(ctx, sb.ID, sb.Nodes())
	if err := c.remove(ctx, sb); err != nil {
		return sb, err
	}
	return nil, nil //nolint:nilnil // The sandbox is gone, as intended.
}
