package control

import (
	"context"
	"errors"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/gen/nodev1"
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

// Metrics gives a sandbox's samples, oldest first. A zero bound is open.
func (c *Control) Metrics(ctx context.Context, team, id string, start, end time.Time) ([]*nodev1.Sample, error) {
	if err := c.hasHistory(ctx, team, id); err != nil {
		return nil, err
	}
	usage, err := c.node.Usage(ctx, &nodev1.UsageRequest{SandboxId: id, Start: bound(start), End: bound(end)})
	return usage.GetSamples(), nodeError("the metrics could not be read", err)
}

// Logs gives a sandbox's log, oldest first. A limit of zero means all of it.
func (c *Control) Logs(ctx context.Context, team, id string, start time.Time, limit int) ([]*nodev1.LogEntry, error) {
	if err := c.hasHistory(ctx, team, id); err != nil {
		return nil, err
	}
	logs, err := c.node.Logs(ctx, &nodev1.LogsRequest{SandboxId: id, Start: bound(start), Limit: int32(min(max(limit, 0), math.MaxInt32))}) //nolint:gosec // It is clamped.
	return logs.GetEntries(), nodeError("the log could not be read", err)
}

// hasHistory fails unless the team has the sandbox, or lately lost it.
func (c *Control) hasHistory(ctx context.Context, team, id string) error {
	_, err := c.Get(ctx, team, id)
	if errors.Is(err, sandbox.ErrNotFound) {
		_, err = c.store.LostOn(ctx, team, id)
	}
	return err
}

func bound(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
