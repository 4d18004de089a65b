package store

import (
	"context"
	"time"

	"hutch/internal/sandbox"
)

// NoteLoss remembers whose a lost sandbox was, so that they can read its log.
func NoteLoss(sb *sandbox.Sandbox) Step {
	return statement(`INSERT INTO lost_sandboxes (id, team_id, node_id, lost_at) VALUES ($1, $2, $3, $4)`,
		sb.ID, sb.TeamID, sb.NodeID, micros(Now()))
}

// LostOn gives the node on which a team's sandbox was lost.
func (s *Store) LostOn(ctx context.Context, team, id string) (string, error) {
	node, err := scanString(s.row(ctx, `SELECT node_id FROM lost_sandboxes WHERE id = $1 AND team_id = $2`, id, team))
	return node, explain(err, sandbox.ErrNotFound, "%w", sandbox.NotFound(id))
}

// LostBefore lists the sandboxes that a node lost before a time.
func (s *Store) LostBefore(ctx context.Context, node string, before time.Time) ([]string, error) {
	return all(ctx, s, scanString, `SELECT id FROM lost_sandboxes WHERE node_id = $1 AND lost_at < $2`, node, micros(before))
}

// ForgetLoss undoes NoteLoss.
func ForgetLoss(id string) Step {
	return statement(`DELETE FROM lost_sandboxes WHERE id = $1`, id)
}
