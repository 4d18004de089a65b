package control

import (
	"context"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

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
