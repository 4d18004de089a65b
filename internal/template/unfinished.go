package template

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"hutch/internal/clock"
	"hutch/internal/sandbox"
)

const (
	// An unfinished build's holder is build/INSTANCE/BUILD.
	buildPrefix    = "build/"
	orphanInterval = 5 * time.Second
)

// watchOthers sees to the builds of control instances that die.
func (s *Service) watchOthers() {
	for clock.Sleep(s.ctx, orphanInterval) == nil {
		if err := s.failUnfinished(s.ctx); err != nil && s.ctx.Err() == nil {
			slog.Warn("cannot look for builds that were left unfinished", "error", err)
		}
	}
}

// failUnfinished ends the builds of instances that are gone.
func (s *Service) failUnfinished(ctx context.Context) error {
	holders, err := s.Store.Holders(ctx, buildPrefix)
	if err != nil {
		return err
	}
	for _, holder := range holders {
		instance, id, _ := strings.Cut(strings.TrimPrefix(holder, buildPrefix), "/")
		if lives, err := s.Control.Lives(ctx, instance); err != nil {
			return err
		} else if lives {
			continue
		}
		b, err := s.Store.Build(ctx, id)
		if err == nil && b.Status == sandbox.BuildBuilding {
			b.Status, b.Failure = sandbox.BuildFailed, errStopped.Error()
			if b.FailedStep, err = s.Store.LastLoggedStep(ctx, b.ID); err != nil {
				b.FailedStep = baseStep
			}
			err = s.Store.UpdateBuild(ctx, b, sandbox.BuildBuilding)
		}
		if err != nil && !errors.Is(err, sandbox.ErrNotFound) && !errors.Is(err, sandbox.ErrConflict) {
			return err
		}
		if err := s.Store.Release(ctx, holder, time.Now()); err != nil {
			return err
		}
	}
	return nil
}
