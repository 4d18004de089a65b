package control

import (
	"context"
	"log/slog"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const runVanished = "its kernel or its host stopped while it was running"

// lose ends a sandbox whose run has vanished. Its saved state is older than what
// its user last saw, so it is offered as a snapshot and never resumed unasked.
func (c *Control) lose(ctx context.Context, sb *sandbox.Sandbox, cause string) (*sandbox.Sandbox, error) {
	if err := c.remove(ctx, sb, store.NoteLoss(sb, cause)); err != nil {
		return sb, err
	}
	slog.WarnContext(ctx, "a running sandbox was lost", "sandbox", sb.ID, "node", sb.NodeID, "cause", cause)
	return nil, sandbox.Errorf(sandbox.ErrNotFound, "sandbox %q was not found: it was lost, and its log says why", sb.ID)
}

// writeOff gives up a sandbox's run, if its node is lost.
func (c *Control) writeOff(ctx context.Context, sb *sandbox.Sandbox) error {
	// This is read after the record, so the run is not one that came after a return.
	node, err := c.store.Node(ctx, sb.NodeID)
	if err != nil || !node.Lost() {
		return err
	}
	switch {
	case sb.Phase == sandbox.Starting:
		err = c.remove(ctx, sb, undoCreate(sb))
	case sb.Phase == sandbox.Killing:
		err = c.remove(ctx, sb)
	case sb.Phase == sandbox.Stopping && sb.Origin == sandbox.Source{}:
		// It is frozen, unlike a resume that went unanswered, which may be running.
		_, err = c.commit(ctx, sb, markAtRest)
	default:
		_, err = c.lose(ctx, sb, "its node, "+sb.NodeID+", stopped answering")
	}
	return err
}
