package store

import (
	"context"
	"math"

	"hutch/internal/sandbox"
)

// Triggers keep the counts. A suspended sandbox counts as running, since it may wake at any time.
const (
	countTotal   = `SELECT COALESCE(sum(total), 0) FROM sandbox_counts WHERE team_id = $1`
	countRunning = `SELECT COALESCE(sum(running), 0) FROM sandbox_counts WHERE team_id = $1`
)

// Room is how many more sandboxes a team may create.
func (q queries) Room(ctx context.Context, team *sandbox.Team) (int, error) {
	running, err := q.spare(ctx, countRunning, team.ID, team.Quota.Running)
	if err != nil {
		return 0, err
	}
	total, err := q.spare(ctx, countTotal, team.ID, team.Quota.Total)
	return max(0, min(running, total)), err
}

func (q queries) spare(ctx context.Context, count, team string, limit int) (int, error) {
	if limit == 0 {
		return math.MaxInt, nil
	}
	var used int
	err := q.row(ctx, count, team).Scan(&used)
	return limit - used, err
}

// AdmitNew gives sandbox.ErrQuota unless the team may have count more sandboxes.
func AdmitNew(team *sandbox.Team, count int) Step {
	return func(ctx context.Context, tx queries) error {
		if err := AdmitRunning(team, count)(ctx, tx); err != nil {
			return err
		}
		return tx.admit(ctx, countTotal, team.ID, team.Quota.Total, count, "running and paused sandboxes")
	}
}

// AdmitRunning gives sandbox.ErrQuota unless the team may run count more sandboxes.
func AdmitRunning(team *sandbox.Team, count int) Step {
	return func(ctx context.Context, tx queries) error {
		return tx.admit(ctx, countRunning, team.ID, team.Quota.Running, count, "running sandboxes")
	}
}

func (q queries) admit(ctx context.Context, count, team string, limit, wanted int, what string) error {
	if limit == 0 {
		return nil
	}
	if err := q.lockTeam(ctx, team); err != nil {
		return err
	}
	spare, err := q.spare(ctx, count, team, limit)
	if err == nil && spare < wanted {
		return sandbox.Errorf(sandbox.ErrQuota, "the team has reached its quota of %d %s", limit, what)
	}
	return err
}

// lockTeam keeps two transactions from both taking the last place under a limit.
func (q queries) lockTeam(ctx context.Context, team string) error {
	_, err := q.exec(ctx, `UPDATE teams SET quota = quota WHERE id = $1`, team)
	return err
}
