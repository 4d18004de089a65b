package control

import (
	"context"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// pauseRetryDelay is how long Hutch waits after a pause of its own has failed.
const pauseRetryDelay = 30 * time.Second

// SetTimeout moves a running sandbox's deadline to timeout from now.
func (c *Control) SetTimeout(ctx context.Context, team, id string, timeout time.Duration) error {
	return c.changeDeadline(ctx, team, id, timeout, false)
}

// Refresh gives a running sandbox at least timeout to live.
func (c *Control) Refresh(ctx context.Context, team, id string, timeout time.Duration) error {
	return c.changeDeadline(ctx, team, id, timeout, true)
}

func (c *Control) changeDeadline(ctx context.Context, team, id string, timeout time.Duration, onlyLater bool) error {
	if err := sandbox.ValidateTimeout(timeout); err != nil {
		return err
	}
	return c.change(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) (err error) {
		switch {
		case sb.Phase == sandbox.Paused:
			err = &PausedError{sb}
		case onlyLater:
			_, err = c.lengthen(ctx, sb, timeout)
		default:
			_, err = c.setDeadline(ctx, sb, store.Now().Add(timeout))
		}
		return err
	})
}

func (c *Control) lengthen(ctx context.Context, sb *sandbox.Sandbox, timeout time.Duration) (*sandbox.Sandbox, error) {
	if deadline := store.Now().Add(timeout); deadline.After(sb.Deadline) {
		return c.setDeadline(ctx, sb, deadline)
	}
	return sb, nil
}

func (c *Control) setDeadline(ctx context.Context, sb *sandbox.Sandbox, deadline time.Time) (*sandbox.Sandbox, error) {
	team, err := c.store.Team(ctx, sb.TeamID)
	if err != nil {
		return nil, err
	}
	return c.commit(ctx, sb, func(next *sandbox.Sandbox) { next.Deadline = capped(team, sb, deadline) })
}

// capped holds a deadline within the team's longest lifetime.
func capped(team *sandbox.Team, sb *sandbox.Sandbox, deadline time.Time) time.Time {
	if latest := sb.StartedAt.Add(team.Quota.Lifetime); team.Quota.Lifetime != 0 && deadline.After(latest) {
		return latest
	}
	return deadline
}

func isOverdue(sb *sandbox.Sandbox) bool {
	return !sb.Deadline.IsZero() && !time.Now().Before(sb.Deadline)
}

// expire acts on a settled sandbox's deadline, if that has passed.
func (c *Control) expire(ctx context.Context, sb *sandbox.Sandbox) error {
	switch {
	case !isOverdue(sb):
		return nil
	case sb.Lifecycle.AutoPause:
		return c.pauseUnasked(ctx, sb, !sb.Lifecycle.FilesOnly, "")
	default:
		return c.kill(ctx, sb)
	}
}

// pauseUnasked is a pause for which no caller waits. One that fails is tried again later.
func (c *Control) pauseUnasked(ctx context.Context, sb *sandbox.Sandbox, memory bool, why sandbox.Suspension) error {
	if !c.mayTryPause(sb.ID) {
		return nil
	}
	c.saving <- struct{}{}
	defer func() { <-c.saving }()
	if err := c.pause(ctx, sb, memory, why); err != nil {
		c.putOffPause(sb.ID)
		return err
	}
	if why == sandbox.ForPressure {
		c.note(ctx, sb.ID, "warn", "The host is short of room, so the sandbox was paused. The next request wakes it.")
	} else {
		c.note(ctx, sb.ID, "info", "The sandbox was paused at its timeout.")
	}
	return nil
}
