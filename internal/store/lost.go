package store

import (
	"context"
	"time"

	"hutch/internal/sandbox"
)

const selectLosses = `SELECT id, nodes, cause, snapshot, lost_at FROM lost_sandboxes `

func scanLoss(row scanner) (*sandbox.Loss, error) {
	var l sandbox.Loss
	return &l, row.Scan(&l.SandboxID, jsonAt(&l.Nodes), &l.Cause, &l.Snapshot, timeAt(&l.At))
}

// NoteLoss remembers why a sandbox was lost, and makes its saved state a snapshot.
func NoteLoss(sb *sandbox.Sandbox, cause string) Step {
	return func(ctx context.Context, tx queries) error {
		var kept string
		if sb.Saved.ID != "" {
			var snapshot sandbox.Snapshot
			if err := AddSnapshot(sb, sb.Saved.ID, sandbox.Ref{}, &snapshot)(ctx, tx); err != nil {
				return err
			}
			kept = snapshot.ID()
		}
		_, err := tx.exec(ctx, `INSERT INTO lost_sandboxes (id, team_id, nodes, cause, snapshot, lost_at) VALUES ($1, $2, $3, $4, $5, $6)`,
			sb.ID, sb.TeamID, asJSON{sb.Nodes()}, cause, kept, micros(Now()))
		return err
	}
}

// Loss finds the loss of a team's sandbox.
func (s *Store) Loss(ctx context.Context, team, id string) (*sandbox.Loss, error) {
	loss, err := scanLoss(s.row(ctx, selectLosses+`WHERE id = $1 AND team_id = $2`, id, team))
	return loss, explain(err, sandbox.ErrNotFound, "%w", sandbox.NotFound(id))
}

// LossesBefore lists the losses that came before a time.
func (s *Store) LossesBefore(ctx context.Context, before time.Time) ([]*sandbox.Loss, error) {
	return all(ctx, s, scanLoss, selectLosses+`WHERE lost_at < $1`, micros(before))
}

// ForgetLoss removes the record of a loss.
func ForgetLoss(id string) Step {
	return statement(`DELETE FROM lost_sandboxes WHERE id = $1`, id)
}
