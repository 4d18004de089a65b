package control

import (
	"context"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// Capture gives a sandbox's record as it would be after a pause now, and leaves the
// sandbox as it is. The saved state is kept by a hold of the given holder.
func (c *Control) Capture(ctx context.Context, id, holder string) (*sandbox.Sandbox, error) {
	var paused sandbox.Sandbox
	err := c.change(ctx, anyTeam, id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if paused = *sb; sb.Phase.AtRest() {
			// The swap fails if the state has stopped being the sandbox's latest.
			_, err := c.commit(ctx, sb, func(*sandbox.Sandbox) {}, store.Hold(holder, sandbox.Source{State: sb.Saved.ID}))
			return err
		}
		paused.Saved, paused.PausedAt = sandbox.SavedState{ID: sandbox.NewID(), Memory: true}, store.Now()
		return c.saveCopy(ctx, sb, paused.Saved, store.Hold(holder, sandbox.Source{State: paused.Saved.ID}))
	})
	markPaused(&paused)
	paused.Origin, paused.Owner = sandbox.Source{}, ""
	return &paused, err
}
