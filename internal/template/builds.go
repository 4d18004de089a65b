package template

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/google/uuid"

	"hutch/internal/sandbox"
)

const (
	buildTimeout = 2 * time.Hour

	maxCPUs      = 256
	minMemoryMiB = 128
	maxMiB       = 1 << 20
)

// Request makes a waiting build of the team's template, and the template if its
// name is new.
func (s *Service) Request(ctx context.Context, team, name string, tags []string, resources sandbox.Resources) (*sandbox.Template, *sandbox.Build, error) {
	ref, err := sandbox.ParseRef(name)
	if err != nil {
		return nil, nil, err
	}
	if ref.Tag != "" {
		tags = append([]string{ref.Tag}, tags...)
	} else if len(tags) == 0 {
		tags = []string{sandbox.DefaultTag}
	}
	if tags, err = parseTags(tags); err != nil {
		return nil, nil, err
	}
	switch {
	case resources.CPUs < 1 || resources.CPUs > maxCPUs:
		return nil, nil, invalid("the number of CPUs must be from 1 to %d", maxCPUs)
	case resources.MemoryMiB < minMemoryMiB || resources.MemoryMiB > maxMiB:
		return nil, nil, invalid("the memory must be from %d to %d MiB", minMemoryMiB, maxMiB)
	case resources.DiskMiB > maxMiB:
		return nil, nil, invalid("the disk must be at most %d MiB", maxMiB)
	}
	t, err := s.ownOrNew(ctx, team, ref)
	if err != nil {
		return nil, nil, err
	}
	b := &sandbox.Build{
		ID: uuid.NewString(), TemplateID: t.ID, Status: sandbox.BuildWaiting,
		Resources: resources, Tags: tags,
	}
	return t, b, s.Store.InsertBuild(ctx, b)
}

func (s *Service) ownOrNew(ctx context.Context, team string, ref sandbox.Ref) (*sandbox.Template, error) {
	owner, err := s.Store.Team(ctx, team)
	if err != nil {
		return nil, err
	}
	if ref.Team != "" && !strings.EqualFold(ref.Team, owner.Name) {
		return nil, sandbox.Errorf(sandbox.ErrForbidden, "this key builds templates for the team %q, not %q", owner.Name, ref.Team)
	}
	if t, err := s.Store.FindTemplate(ctx, team, ref); err == nil && t.TeamID == team {
		return t, nil
	}
	return s.Store.EnsureTemplate(ctx, team, ref.Name)
}

// Build finds a build of the team's own template.
func (s *Service) Build(ctx context.Context, team, template, id string) (*sandbox.Build, error) {
	t, err := s.Own(ctx, team, template)
	if err != nil {
		return nil, err
	}
	b, err := s.Store.Build(ctx, id)
	if err == nil && b.TemplateID != t.ID {
		err = sandbox.Errorf(sandbox.ErrNotFound, "build %q was not found", id)
	}
	return b, err
}

// Log gives part of a build's log, counting only entries of at least that level.
// The log is whole before the build's status is final.
func (s *Service) Log(ctx context.Context, b *sandbox.Build, level slog.Level, offset, limit int) ([]sandbox.BuildLogEntry, error) {
	return s.Store.BuildLog(ctx, b.ID, level, offset, limit)
}

// Start begins a waiting build, and returns at once.
func (s *Service) Start(ctx context.Context, team string, record *sandbox.Build, plan Plan) error {
	notWaiting := invalid("build %q has been started already", record.ID)
	if record.Status != sandbox.BuildWaiting {
		return notWaiting
	}
	if err := plan.normalize(); err != nil {
		return err
	}
	turns, release, err := s.admit(team)
	if err != nil {
		return err
	}
	// The hold comes first, because it is how a restart finds the build.
	ctx = context.WithoutCancel(ctx)
	record.Status = sandbox.BuildBuilding
	if err = s.Store.Hold(ctx, s.holderPrefix+record.ID, sandbox.Source{}); err == nil {
		err = s.Store.UpdateBuild(ctx, record, sandbox.BuildWaiting)
	}
	if err != nil {
		release()
		if errors.Is(err, sandbox.ErrConflict) {
			return notWaiting
		}
		return err
	}
	go func() {
		defer release()
		s.carryOut(team, turns, record, plan)
	}()
	return nil
}

func (s *Service) carryOut(team string, turns chan struct{}, record *sandbox.Build, plan Plan) {
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	log := &buildLog{store: s.Store, build: record.ID, cancel: cancel}
	b := s.newBuilder(record, team, log.add)
	defer b.close()
	began := time.Now()

	if err := b.buildInTurn(ctx, turns, plan); err != nil {
		record.Status, record.FailedStep, record.Failure = sandbox.BuildFailed, b.step, err.Error()
		record.Source = sandbox.Source{}
		b.log(slog.LevelError, "Build failed at step "+b.step+": "+record.Failure)
	} else {
		record.Status = sandbox.BuildReady
		b.logf("Build finished in %s", time.Since(began).Round(time.Millisecond))
	}
	record.FinishedAt = time.Now()
	// A conflict means that the template has been deleted.
	err := s.Store.UpdateBuild(context.WithoutCancel(ctx), record, sandbox.BuildBuilding)
	if err != nil && !errors.Is(err, sandbox.ErrConflict) {
		slog.Error("cannot record the end of a build", "build", record.ID, "error", err)
	}
	if err == nil && record.Status == sandbox.BuildReady {
		// A create usually follows, and would report a failure here itself.
		_ = s.Control.Warm(ctx, record, false)
	}
}

func (b *builder) buildInTurn(ctx context.Context, teamTurns chan struct{}, plan Plan) error {
	for _, turns := range []chan struct{}{teamTurns, b.turns} {
		if len(turns) == cap(turns) {
			b.logf("Waiting for one of %d other builds to finish", cap(turns))
		}
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, invalid("the build took more than %s", buildTimeout))
	defer cancel()
	err := b.build(ctx, plan)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// DiskFor gives the size of a disk that starts with at least so much free.
func DiskFor(freeMiB int) int {
	return max(sandbox.DefaultResources.DiskMiB, min(freeMiB, maxMiB)+flattenAtEnd>>20)
}
