package store

import (
	"context"
	"log/slog"
	"time"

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

// Builds lists a template's builds, newest first.
func (s *Store) Builds(ctx context.Context, template string, page sandbox.Page) ([]*sandbox.Build, string, error) {
	l := &listing{selection: `SELECT ` + buildColumns + ` FROM builds b`, time: "b.created_at", key: "b.id"}
	l.where(`b.template_id = ?`, template)
	return listPage(ctx, s, l, page, scanBuild, func(b *sandbox.Build) (time.Time, string) { return b.CreatedAt, b.ID })
}

// DropOtherBuilds removes all of a template's builds but one.
func (s *Store) DropOtherBuilds(ctx context.Context, kept *sandbox.Build) error {
	_, err := s.exec(ctx, `DELETE FROM builds WHERE template_id = $1 AND id <> $2`, kept.TemplateID, kept.ID)
	return err
}

// DropUntaggedBuilds removes a team's finished builds that have no tag, other
// than snapshots, and counts them.
func (s *Store) DropUntaggedBuilds(ctx context.Context, team string) (int, error) {
	removed, err := s.exec(ctx, `DELETE FROM builds WHERE status IN ('ready', 'error') AND sandbox_id = ''
		AND template_id IN (SELECT id FROM templates WHERE team_id = $1) AND id NOT IN (SELECT build_id FROM tags)`, team)
	return int(removed), err
}

// CacheStep keeps a stage under a key, which is also its holder. The size is
// what the step added to the disk.
func (s *Store) CacheStep(ctx context.Context, key string, stage sandbox.Stage, size int64) error {
	return s.Apply(ctx, Hold(key, stage.Source), statement(`INSERT INTO cached_steps (holder, defaults, size_bytes) VALUES ($1, $2, $3)
		ON CONFLICT (holder) DO UPDATE SET defaults = excluded.defaults, size_bytes = excluded.size_bytes`, key, asJSON{stage.Defaults}, size))
}

// CacheOverflow gives the last use of the newest cached step that does not fit in
// limit bytes, or sandbox.ErrNotFound. What a build has too costs nothing.
func (s *Store) CacheOverflow(ctx context.Context, limit int64) (used time.Time, err error) {
	err = s.row(ctx, `SELECT used_at FROM (
			SELECT h.used_at, sum(c.size_bytes) OVER (ORDER BY h.used_at DESC) AS total
			FROM cached_steps c JOIN holds h ON h.holder = c.holder
			WHERE NOT EXISTS (SELECT 1 FROM builds WHERE state_id = h.state_id) AND h.image NOT IN (SELECT image FROM builds WHERE image <> '')
		) AS steps WHERE total > $1 ORDER BY used_at DESC LIMIT 1`, limit).Scan(timeAt(&used))
	return used, err
}

// CachedStep gives the stage under a key, or sandbox.ErrNotFound, and makes
// holder hold it too.
func (s *Store) CachedStep(ctx context.Context, key, holder string) (stage sandbox.Stage, err error) {
	if err := s.row(ctx, `SELECT defaults FROM cached_steps WHERE holder = $1`, key).Scan(jsonAt(&stage.Defaults)); err != nil {
		return stage, err
	}
	if stage.Source, err = s.Held(ctx, key); err != nil {
		return stage, err
	}
	return stage, s.Apply(ctx, Hold(holder, stage.Source))
}

// Holders lists the holders that have a prefix.
func (s *Store) Holders(ctx context.Context, prefix string) ([]string, error) {
	return all(ctx, s, scanString, `SELECT holder FROM holds WHERE substr(holder, 1, length($1)) = $1`, prefix)
}
