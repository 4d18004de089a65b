package store

import (
	"context"
	"log/slog"

	"hutch/internal/sandbox"
)

// AppendBuildLog adds entries after the given number of earlier ones, without
// waiting for the disk. It gives sandbox.ErrConflict if the build is gone.
func (s *Store) AppendBuildLog(ctx context.Context, build string, earlier int, entries []sandbox.BuildLogEntry) error {
	steps := make([]Step, len(entries))
	for i, e := range entries {
		steps[i] = statement(`INSERT INTO build_logs (build_id, number, logged_at, level, step, message) VALUES ($1, $2, $3, $4, $5, $6)`,
			build, earlier+i, micros(e.Time), int(e.Level), e.Step, e.Message)
	}
	return s.Apply(ctx, steps...)
}

// BuildLog gives part of a build's log, counting only entries of at least that level.
func (s *Store) BuildLog(ctx context.Context, build string, level slog.Level, offset, limit int) ([]sandbox.BuildLogEntry, error) {
	return all(ctx, s, func(row scanner) (e sandbox.BuildLogEntry, err error) {
		err = row.Scan(timeAt(&e.Time), &e.Level, &e.Step, &e.Message)
		return e, err
	}, `SELECT logged_at, level, step, message FROM build_logs WHERE build_id = $1 AND level >= $2 ORDER BY number LIMIT $3 OFFSET $4`,
		build, int(level), limit, offset)
}

// LastLoggedStep gives the step that a build had reached, or sandbox.ErrNotFound.
func (s *Store) LastLoggedStep(ctx context.Context, build string) (string, error) {
	return scanString(s.row(ctx, `SELECT step FROM build_logs WHERE build_id = $1 ORDER BY number DESC LIMIT 1`, build))
}
