package control

import (
	"context"

	"hutch/internal/sandbox"
)

// Get finds a team's running or paused sandbox. It neither waits nor wakes.
func (c *Control) Get(ctx context.Context, team, id string) (*sandbox.Sandbox, error) {
	sb, err := c.store.Sandbox(ctx, id)
	if err == nil && (!ownedBy(team)(sb) || sb.State() == "") {
		return nil, sandbox.NotFound(id)
	}
	return sb, err
}

// List lists a team's sandboxes by their start, and gives the next page's token.
func (c *Control) List(ctx context.Context, team string, filter sandbox.Filter, page sandbox.Page) ([]*sandbox.Sandbox, string, error) {
	return c.store.Sandboxes(ctx, team, filter, page)
}

// CountRunning counts a team's running sandboxes.
func (c *Control) CountRunning(ctx context.Context, team string) (int, error) {
	return c.store.CountRunning(ctx, team)
}
