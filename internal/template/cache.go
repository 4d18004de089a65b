package template

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"hutch/internal/clock"
	"hutch/internal/sandbox"
)

const (
	cachePrefix = "cache/"
	// keepUnused is how long cached steps and uploads outlive their last use.
	keepUnused = 7 * 24 * time.Hour
)

// cached moves on to the stage that follows from this one and the instruction,
// which it takes from the cache or has produce make.
func (b *builder) cached(ctx context.Context, title string, instruction any, produce func() error) error {
	// A saved state runs on the engine that saved it, so an upgrade starts afresh.
	key := cachePrefix + b.team + "/" + digest(b.Runtime, b.stage, instruction)
	if !b.force {
		next, err := b.Store.CachedStep(ctx, key, b.holder)
		if err == nil {
			b.logf("CACHED %s", title)
			if next.Source != b.stage.Source {
				b.stopGuest()
			}
			b.stage = next
			return nil
		}
		if !errors.Is(err, sandbox.ErrNotFound) {
			return err
		}
	}
	b.logf("%s", title)
	b.storedBytes = 0
	if err := produce(); err != nil {
		return err
	}
	if err := b.Store.CacheStep(ctx, key, b.stage, b.storedBytes); err != nil || b.storedBytes == 0 {
		return err
	}
	return b.trimCache(ctx)
}

// trimCache drops the steps that were used longest ago, until the rest fit.
func (s *Service) trimCache(ctx context.Context) error {
	since, err := s.Store.CacheOverflow(ctx, s.CacheBytes)
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer s.Control.CollectSoon()
	return s.Store.Release(ctx, cachePrefix, since)
}

// expire drops cached steps and uploads that have gone unused, until Close.
func (s *Service) expire() {
	for {
		since := time.Now().Add(-keepUnused)
		err := errors.Join(s.Store.Release(s.ctx, cachePrefix, since), s.trimCache(s.ctx), s.uploads.remove(s.ctx, "", since))
		if err != nil && s.ctx.Err() == nil {
			slog.Warn("cannot trim the build cache", "error", err)
		}
		if clock.Sleep(s.ctx, time.Hour) != nil {
			return
		}
	}
}

// Prune removes the team's cached steps and its finished builds that have no tag,
// and says how many builds those were.
func (s *Service) Prune(ctx context.Context, team string) (int, error) {
	defer s.Control.CollectSoon()
	removed, err := s.Store.DropUntaggedBuilds(ctx, team)
	// A newer upload may belong to a build that is under way.
	return removed, errors.Join(err, s.Store.Release(ctx, cachePrefix+team+"/", time.Now()),
		s.uploads.remove(ctx, uploadPrefix(team), time.Now().Add(-buildTimeout)))
}
