package control

import (
	"context"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// Pause saves a sandbox, with its memory or only its files, and stops it. It
// returns once the state is durable. If saving fails, the sandbox goes on running.
func (c *Control) Pause(ctx context.Context, team, id string, memory bool) error {
	return c.change(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if sb.Phase != sandbox.Paused {
			_, err := c.pause(ctx, sb, memory, "", noteEffect(ctx, true))
			return err
		}
		if _, repeated := earlierEffect[bool](ctx); repeated {
			return nil
		}
		return sandbox.Errorf(sandbox.ErrConflict, "sandbox %q is already paused", id)
	})
}

// pause takes a Running or Suspended sandbox to Paused or, given a reason, to Suspended.
func (c *Control) pause(ctx context.Context, sb *sandbox.Sandbox, memory bool, why sandbox.Suspension, steps ...store.Step) (*sandbox.Sandbox, error) {
	return c.begin(ctx, sb, func(next *sandbox.Sandbox) {
		if sb.Phase == sandbox.Suspended {
			markPaused(next)
			next.Saved.Memory = memory
			return
		}
		next.Phase, next.Suspension = sandbox.Pausing, why
		next.Pending = sandbox.SavedState{ID: sandbox.NewID(), Memory: memory}
	}, steps...)
}

// markAtRest ends a pause, whoever asked for it.
func markAtRest(sb *sandbox.Sandbox) {
	if sb.Phase, sb.Origin = sandbox.Suspended, (sandbox.Source{}); sb.Suspension == "" {
		markPaused(sb)
	}
}

func markPaused(sb *sandbox.Sandbox) {
	sb.Phase, sb.Suspension, sb.Deadline = sandbox.Paused, "", time.Time{}
}

// ResumeOptions change how a paused sandbox comes back.
type ResumeOptions struct {
	// Reboot boots afresh on the saved files, and drops the saved memory.
	Reboot bool
	// AutoPause, unless nil, replaces the choice made at create.
	AutoPause *bool
}

// Connect resumes a sandbox if it is paused, and gives it at least timeout to live.
// Reboot has no effect on one that is running.
func (c *Control) Connect(ctx context.Context, team, id string, timeout time.Duration, reboot bool) (connected *sandbox.Sandbox, resumed bool, err error) {
	if err := sandbox.ValidateTimeout(timeout); err != nil {
		return nil, false, err
	}
	err = c.change(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if _, resumed = earlierEffect[bool](ctx); sb.State() == sandbox.StateRunning {
			if connected, err = c.awake(ctx, sb); err == nil {
				connected, err = c.lengthen(ctx, connected, timeout)
			}
		} else {
			resumed = true
			connected, err = c.resumeFor(ctx, sb, timeout, ResumeOptions{Reboot: reboot})
		}
		return err
	})
	return connected, resumed, err
}

// Resume starts a paused sandbox, with timeout to live. If that fails, the sandbox
// stays paused and whole.
func (c *Control) Resume(ctx context.Context, team, id string, timeout time.Duration, options ResumeOptions) (resumed *sandbox.Sandbox, err error) {
	if err := sandbox.ValidateTimeout(timeout); err != nil {
		return nil, err
	}
	err = c.change(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if sb.State() != sandbox.StateRunning {
			resumed, err = c.resumeFor(ctx, sb, timeout, options)
			return err
		}
		if _, repeated := earlierEffect[bool](ctx); repeated {
			resumed = sb
			return nil
		}
		return sandbox.Errorf(sandbox.ErrConflict, "sandbox %q is already running", id)
	})
	return resumed, err
}

// resumeFor starts a Paused or Suspended sandbox with at least timeout to live.
func (c *Control) resumeFor(ctx context.Context, sb *sandbox.Sandbox, timeout time.Duration, options ResumeOptions) (*sandbox.Sandbox, error) {
	team, err := c.store.Team(ctx, sb.TeamID)
	if err != nil {
		return nil, err
	}
	var admit store.Step
	if sb.Phase == sandbox.Paused {
		admit = store.AdmitRunning(team, 1)
	}
	origin := sandbox.Source{State: sb.Saved.ID, Reboot: options.Reboot || !sb.Saved.Memory}
	node, placed, err := c.placeRun(ctx, sb, origin)
	if err != nil {
		return nil, err
	}
	return c.begin(ctx, sb, func(next *sandbox.Sandbox) {
		next.Phase, next.Origin = sandbox.Resuming, origin
		nextRun(next, node)
		if sb.Phase == sandbox.Paused {
			next.Deadline = capped(team, sb, sb.StartedAt.Add(timeout))
		} else if wanted := capped(team, sb, store.Now().Add(timeout)); wanted.After(sb.Deadline) {
			next.Deadline = wanted
		}
		if sb.Phase == sandbox.Suspended && origin.Reboot {
			// A new start tells every instance that the old processes are gone.
			next.StartedAt = newStart(sb)
		}
		if options.AutoPause != nil && *options.AutoPause != sb.Lifecycle.AutoPause {
			next.Lifecycle = sandbox.Lifecycle{AutoPause: *options.AutoPause}
		}
	}, admit, placed, noteEffect(ctx, true))
}

// awake returns the sandbox running, and refuses one that its user paused.
func (c *Control) awake(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	switch sb.Phase {
	case sandbox.Running:
		return sb, nil
	case sandbox.Suspended:
		// This is a step on the way, and not the effect of the caller's request.
		return c.resumeFor(withRequest(ctx, nil), sb, 0, ResumeOptions{})
	default:
		return nil, sandbox.Errorf(sandbox.ErrConflict, "sandbox %q is paused: resume it first", sb.ID)
	}
}
