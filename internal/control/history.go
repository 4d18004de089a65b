package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

// A sandbox's log and samples lie on the nodes that it ran on. What lies on a node
// that does not answer is left out.

// Metrics gives a sandbox's samples, oldest first. A zero bound is open.
func (c *Control) Metrics(ctx context.Context, team, id string, start, end time.Time) (samples []*nodev1.Sample, _ error) {
	nodes, _, err := c.historyOf(ctx, team, id)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		usage, err := node.Usage(ctx, &nodev1.UsageRequest{SandboxId: id, Start: bound(start), End: bound(end)})
		if err != nil {
			return nil, nodeError("the metrics could not be read", err)
		}
		samples = append(samples, usage.GetSamples()...)
	}
	return byTime(samples), nil
}

// Logs gives a sandbox's log, oldest first. A limit of zero means all of it.
func (c *Control) Logs(ctx context.Context, team, id string, start time.Time, limit int) (entries []*nodev1.LogEntry, _ error) {
	nodes, loss, err := c.historyOf(ctx, team, id)
	if err != nil {
		return nil, err
	}
	request := &nodev1.LogsRequest{SandboxId: id, Start: bound(start), Limit: int32(min(max(limit, 0), math.MaxInt32))}
	for _, node := range nodes {
		logs, err := node.Logs(ctx, request)
		if err != nil {
			return nil, nodeError("the log could not be read", err)
		}
		entries = append(entries, logs.GetEntries()...)
	}
	if loss != nil && !loss.At.Before(start) {
		message := fmt.Sprintf("The sandbox was lost: %s.", loss.Cause)
		if loss.Snapshot != "" {
			message += fmt.Sprintf(" The state of its last pause is kept as the snapshot %s.", loss.Snapshot)
		}
		entries = append(entries, &nodev1.LogEntry{Time: timestamppb.New(loss.At), Level: "error", Message: message})
	}
	if entries = byTime(entries); limit > 0 && len(entries) > limit {
		entries = entries[:limit]
	}
	return entries, nil
}

// historyOf fails unless the team has the sandbox, or lately lost it.
func (c *Control) historyOf(ctx context.Context, team, id string) ([]Node, *sandbox.Loss, error) {
	sb, err := c.Get(ctx, team, id)
	if err == nil {
		return c.reachable(sb.Nodes()), nil, nil
	}
	if !errors.Is(err, sandbox.ErrNotFound) {
		return nil, nil, err
	}
	loss, err := c.store.Loss(ctx, team, id)
	if err != nil {
		return nil, nil, err
	}
	return c.reachable(loss.Nodes), loss, nil
}

func byTime[T interface{ GetTime() *timestamppb.Timestamp }](items []T) []T {
	slices.SortStableFunc(items, func(a, b T) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) })
	return items
}

func bound(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// note adds a line to a sandbox's log.
func (c *Control) note(ctx context.Context, sb *sandbox.Sandbox, level, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	for _, node := range c.reachable([]string{sb.NodeID}) {
		if _, err := node.AppendLog(ctx, &nodev1.AppendLogRequest{SandboxId: sb.ID, Level: level, Message: message}); err != nil {
			slog.WarnContext(ctx, "cannot write to a sandbox's log", "sandbox", sb.ID, "line", message, "error", err)
		}
	}
}

// forget drops a sandbox's log and samples. A node that fails to keeps no sandbox alive.
func (c *Control) forget(ctx context.Context, id string, nodes []string) {
	for _, node := range c.reachable(nodes) {
		_, err := node.Forget(ctx, &nodev1.ForgetRequest{SandboxId: id})
		c.logFailure("cannot remove a sandbox's log", err, "sandbox", id)
	}
}
