package control

import (
	"context"
	"errors"

	"hutch/internal/sandbox"
)

// SetEgress replaces what a running sandbox may reach.
func (c *Control) SetEgress(ctx context.Context, team, id string, egress sandbox.Egress) error {
	return c.change(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		proposed := *sb
		proposed.Network.Egress = egress
		if _, err := c.policy(ctx, &proposed); err != nil {
			return err
		}
		sb, err := c.awake(ctx, sb)
		if err != nil {
			return err
		}
		_, err = c.begin(ctx, sb, func(next *sandbox.Sandbox) { next.Phase, next.Network.Egress = sandbox.Configuring, egress })
		return err
	})
}

// RefreshPolicies works out anew the policies of a team's running sandboxes that
// have header rules, whose secrets may have changed.
func (c *Control) RefreshPolicies(ctx context.Context, team string) error {
	ctx = context.WithoutCancel(ctx)
	sandboxes, err := c.store.SandboxesInUse(ctx, team)
	if err != nil {
		return err
	}
	return each(sandboxes, func(sb *sandbox.Sandbox) error {
		if len(sb.Network.Egress.Rules) == 0 {
			return nil
		}
		err := c.change(ctx, everything, sb.ID, func(ctx context.Context, sb *sandbox.Sandbox) (err error) {
			if sb.Phase == sandbox.Running {
				_, err = c.begin(ctx, sb, func(next *sandbox.Sandbox) { next.Phase = sandbox.Configuring })
			}
			return err
		})
		if errors.Is(err, sandbox.ErrNotFound) {
			return nil
		}
		return err
	})
}

// restorePolicy gives an adopted run its policy.
func (c *Control) restorePolicy(ctx context.Context, sb *sandbox.Sandbox) error {
	policy, err := c.policy(ctx, sb)
	if err == nil {
		err = c.setPolicy(ctx, sb, policy)
	}
	return err
}
