package control

import (
	"context"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// StartHidden starts a sandbox for a template build. No user sees it and no quota
// counts it. It ends at its timeout, and with this server at the latest.
func (c *Control) StartHidden(ctx context.Context, team string, source sandbox.Source, spec sandbox.Spec) (*Route, error) {
	sb := c.newSandbox(team, "", source, spec)
	sb.Hidden = true
	if _, err := c.create(ctx, sb, false); err != nil {
		return nil, err
	}
	if r := c.published(sb.ID).route; r != nil {
		return r, nil
	}
	return nil, sandbox.NotFound(sb.ID)
}

// SaveHidden saves a hidden sandbox and leaves it running. The state is kept by a
// hold of the given holder.
func (c *Control) SaveHidden(ctx context.Context, id string, memory bool, holder string) (sandbox.Source, error) {
	source := sandbox.Source{State: sandbox.NewID()}
	err := c.change(ctx, hiddenOnly, id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		return c.saveCopy(ctx, sb, sandbox.SavedState{ID: source.State, Memory: memory}, store.Hold(holder, source))
	})
	return source, err
}

// KillHidden ends a hidden sandbox, even if ctx has ended.
func (c *Control) KillHidden(ctx context.Context, id string) error {
	return c.locked(context.WithoutCancel(ctx), hiddenOnly, id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		return c.kill(ctx, sb)
	})
}
