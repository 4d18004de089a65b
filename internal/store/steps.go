package store

import (
	"context"
	"time"

	"hutch/internal/sandbox"
)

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
