package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// This file carries out recorded intents:
//
//	Starting    -> Running    or gone
//	Resuming    -> Running    or back to Paused or Suspended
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
	case err == nil:
		return nil, sandbox.NotFound(id)
	default:
		return nil, err
	}
}

// begin records an intent and carries it out.
func (c *Control) begin(ctx context.Context, sb *sandbox.Sandbox, intend func(*sandbox.Sandbox), steps ...store.Step) (*sandbox.Sandbox, error) {
	sb, err := c.commit(ctx, sb, intend, steps...)
	if err != nil {
		return sb, err
	}
	return c.settle(ctx, sb)
}

func (c *Control) finishStart(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	policy, err := c.policy(ctx, sb)
	if err != nil {
		return c.abandonStart(ctx, sb, err)
	}
	return c.start(ctx, sb, startRequest(sb, policy))
}

func (c *Control) start(ctx context.Context, sb *sandbox.Sandbox, request *nodev1.StartRequest) (*sandbox.Sandbox, error) {
	if _, err := c.node.Start(ctx, request); isMissing(err) {
		return c.abandonStart(ctx, sb, sandbox.Errorf(sandbox.ErrDamaged, "the sandbox could not be started: %s", reason(err)))
	} else if err != nil {
		return c.abandonStart(ctx, sb, nodeError("the sandbox could not be started", err))
	}
	switch {
	case sb.Phase == sandbox.Starting:
		c.note(ctx, sb.ID, "info", "The sandbox started.")
	case sb.Origin.Reboot:
		c.note(ctx, sb.ID, "info", "The sandbox rebooted on its saved files.")
	default:
		c.note(ctx, sb.ID, "info", "The sandbox resumed.")
	}
	return c.commit(ctx, sb, func(next *sandbox.Sandbox) {
		if sb.Suspension == "" {
			next.StartedAt = store.Now()
			next.Deadline = next.StartedAt.Add(sb.Deadline.Sub(sb.StartedAt))
		}
		next.Phase, next.Origin, next.Suspension = sandbox.Running, sandbox.Source{}, ""
	})
}

func (c *Control) abandonStart(ctx context.Context, sb *sandbox.Sandbox, cause error) (*sandbox.Sandbox, error) {
	if sb.Phase == sandbox.Starting {
		sb, err := c.finishKill(ctx, sb, store.UndoEffect(sb.TeamID, []string{sb.ID}))
		return sb, errors.Join(cause, err)
	}
	c.note(ctx, sb.ID, "error", "The sandbox stays paused: %v", cause)
	// A Start that failed to answer may still have worked, so the run is stopped.
	sb, err := c.finishPause(ctx, sb)
	return sb, errors.Join(cause, err)
}

func (c *Control) finishSave(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	// A durable intent and a durable state are enough for recovery to finish the
	// pause, so the one flush that it needs can overlap the saving.
	flushed := make(chan error, 1)
	go func() { flushed <- c.store.Sync() }()
	err := c.checkpoint(ctx, sb, true)
	if flushErr := <-flushed; err == nil {
		err = flushErr
	}
	if isMissing(err) {
		// The run may have ended after it was saved.
		list, listErr := c.node.ListStates(ctx, &nodev1.ListStatesRequest{})
		if listErr != nil {
			return sb, nodeError("the sandbox could not be paused", listErr)
		}
		if slices.Contains(list.GetStates(), sb.Pending.ID) {
			err = nil
		}
	}
	if err != nil {
		return c.abandonSave(ctx, sb, err)
	}
	if sb.Pending.Memory {
		c.note(ctx, sb.ID, "info", "The sandbox was paused with its memory.")
	} else {
		c.note(ctx, sb.ID, "info", "The sandbox was paused with its files only.")
	}
	return c.commit(ctx, sb, func(next *sandbox.Sandbox) {
		next.Phase, next.PausedAt = sandbox.Stopping, store.Now()
		next.Saved, next.Pending = sb.Pending, sandbox.SavedState{}
	})
}

func (c *Control) checkpoint(ctx context.Context, sb *sandbox.Sandbox, freeze bool) error {
	_, err := c.node.Checkpoint(ctx, &nodev1.CheckpointRequest{
		Run: runOf(sb), State: sb.Pending.ID, Memory: sb.Pending.Memory, Freeze: freeze,
	})
	return err
}

// abandonSave gives up the pending state, for the node's reason if there is one.
func (c *Control) abandonSave(ctx context.Context, sb *sandbox.Sandbox, cause error) (*sandbox.Sandbox, error) {
	const summary = "the sandbox could not be saved, and goes on running"
	switch {
	case isMissing(cause):
		return c.lose(ctx, sb)
	case connect.CodeOf(cause) == connect.CodeResourceExhausted:
		cause = sandbox.Errorf(sandbox.ErrNoSpace, "%s: %s", summary, reason(cause))
	default:
		cause = nodeError(summary, cause)
	}
	if cause != nil {
		c.note(ctx, sb.ID, "error", "%v", cause)
	}
	// The record comes first: were the run thawed while a pause is on record,
	// recovery could finish that pause with a state that the run has left behind.
	sb, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) {
		next.Phase, next.Pending, next.Suspension = sandbox.Running, sandbox.SavedState{}, ""
	})
	if err != nil {
		return sb, errors.Join(cause, err)
	}
	if _, err := c.node.Thaw(ctx, &nodev1.ThawRequest{Run: runOf(sb)}); err != nil {
		c.reconcileSoon.raise()
	}
	return sb, cause
}

func (c *Control) finishPause(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	if err := c.stopRun(ctx, runOf(sb)); err != nil {
		return sb, err
	}
	return c.commit(ctx, sb, func(next *sandbox.Sandbox) {
		next.Phase, next.Origin = sandbox.Suspended, sandbox.Source{}
		if sb.Suspension == "" {
			markPaused(next)
		}
	})
}

func (c *Control) finishConfigure(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	// If the settings no longer make a policy, the sandbox gets none and reaches nothing.
	policy, cause := c.policy(ctx, sb)
	if _, err := c.node.SetPolicy(ctx, &nodev1.SetPolicyRequest{Run: runOf(sb), Policy: policy}); isMissing(err) {
		return c.lose(ctx, sb)
	} else if err != nil {
		return sb, nodeError("the network policy is not yet in force", err)
	}
	sb, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) { next.Phase = sandbox.Running })
	return sb, errors.Join(cause, err)
}

func (c *Control) finishKill(ctx context.Context, sb *sandbox.Sandbox, steps ...store.Step) (*sandbox.Sandbox, error) {
	if err := c.stopRun(ctx, runOf(sb)); err != nil {
		return sb, err
	}
	if _, err := c.node.Forget(ctx, &nodev1.ForgetRequest{SandboxId: sb.ID}); err != nil {
		return sb, nodeError("the sandbox's log could not be removed", err)
	}
	if err := c.remove(ctx, sb, steps...); err != nil {
		return sb, err
	}
	return nil, nil //nolint:nilnil // The sandbox is gone, as intended.
}

// lose ends a sandbox whose run has vanished. Its saved state is older than what
// its user last saw, so it is offered as a snapshot and never resumed unasked.
func (c *Control) lose(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	c.note(ctx, sb.ID, "error", "The sandbox was lost: its kernel or its host stopped while it was running.")
	steps := []store.Step{store.NoteLoss(sb)}
	var snapshot sandbox.Snapshot
	if sb.Saved.ID != "" {
		steps = append(steps, store.AddSnapshot(sb, sb.Saved.ID, sandbox.Ref{}, &snapshot))
	}
	if err := c.remove(ctx, sb, steps...); err != nil {
		return sb, err
	}
	if sb.Saved.ID != "" {
		c.note(ctx, sb.ID, "info", "The state of its last pause is kept as the snapshot %s.", snapshot.ID())
	}
	return nil, sandbox.Errorf(sandbox.ErrNotFound, "sandbox %q was not found: it was lost, and its log says why", sb.ID)
}
