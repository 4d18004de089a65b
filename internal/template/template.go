// Package template builds templates, the built-in ones too, and manages their
// names and tags. Images are the node's to make, and sandboxes control's to run.
//
// A build is a chain of stages, each cached under its parent's identity and the
// step that made it. Every step that needs one runs in a hidden sandbox. A stage's
// files are an image, or a saved state over one while they are few enough that
// copying them at every pause costs less than writing a whole image once.
package template

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"hutch/internal/control"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	// Builds beyond maxRunning wait their turn.
	maxRunning = 4
	// maxPerTeam counts a team's running and waiting builds.
	maxPerTeam = 100
	// keepUnused is how long cached steps and uploads outlive their last use.
	keepUnused = 7 * 24 * time.Hour

	cachePrefix = "cache/"
)

var errStopped = sandbox.Errorf(sandbox.ErrUnavailable, "the server stopped during the build")

// Config holds what a Service needs.
type Config struct {
	Store   *store.Store
	Control *control.Control
	Images  nodev1.ImageServiceClient
	// UploadDir holds the files that clients send for builds.
	UploadDir string
	// DebianImage, if set, is an OCI image of Debian 13 to make the built-in
	// templates from, in place of mmdebstrap.
	DebianImage string
	// GuestVersion changes with the programs that run in guests.
	GuestVersion string
	// Progress shows that a built-in template is being made. It returns a
	// function to tell of each stage, and one to call at the end.
	Progress func(name string) (update func(stage string), done func())
}

// Service builds and names templates.
type Service struct {
	Config
	// holderPrefix marks the holds of this server's unfinished builds.
	holderPrefix string
	turns        chan struct{}
	making       singleflight.Group

	ctx  context.Context
	stop context.CancelCauseFunc

	mu     sync.Mutex
	active map[string]int // builds by team
	work   sync.WaitGroup
}

// Open fails the builds that an earlier process left unfinished, and has control
// make built-in templates on first use.
func Open(ctx context.Context, config Config) (*Service, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	s := &Service{
		Config: config, holderPrefix: "build/" + digest(host, config.UploadDir) + "/",
		turns: make(chan struct{}, maxRunning), active: map[string]int{},
	}
	s.ctx, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := s.failUnfinished(ctx); err != nil {
		return nil, err
	}
	s.Control.OnMissingTemplate(s.provide)
	s.work.Go(s.prune)
	return s, nil
}

// Close ends the builds that are under way, which fail.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop(errStopped)
	s.mu.Unlock()
	s.work.Wait()
}

// admit counts a team's build until release is called. Close waits for that.
func (s *Service) admit(team string) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errStopped
	}
	if s.active[team] >= maxPerTeam {
		return nil, sandbox.Errorf(sandbox.ErrQuota, "the team has %d builds under way already", maxPerTeam)
	}
	s.active[team]++
	s.work.Add(1)
	return func() {
		s.mu.Lock()
		s.active[team]--
		s.mu.Unlock()
		s.work.Done()
	}, nil
}

func (s *Service) failUnfinished(ctx context.Context) error {
	holders, err := s.Store.Holders(ctx, s.holderPrefix)
	if err != nil {
		return err
	}
	for _, holder := range holders {
		b, err := s.Store.Build(ctx, strings.TrimPrefix(holder, s.holderPrefix))
		if err == nil && b.Status == sandbox.BuildBuilding {
			b.Status, b.Failure = sandbox.BuildFailed, errStopped.Error()
			if b.FailedStep, err = s.Store.LastLoggedStep(ctx, b.ID); err != nil {
				b.FailedStep = baseStep
			}
			err = s.Store.UpdateBuild(ctx, b, sandbox.BuildBuilding)
		}
		if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
			return err
		}
	}
	return s.Store.Release(ctx, s.holderPrefix, time.Now())
}

// prune drops cached steps and uploads that have gone unused, until Close.
func (s *Service) prune() {
	for {
		since := time.Now().Add(-keepUnused)
		if err := errors.Join(s.Store.Release(s.ctx, cachePrefix, since), s.pruneUploads(since)); err != nil && s.ctx.Err() == nil {
			slog.Warn("cannot prune the build cache", "error", err)
		}
		if pause(s.ctx, time.Hour) != nil {
			return
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// digest names plain data by its content.
func digest(values ...any) string {
	encoded, err := json.Marshal(values)
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

func invalid(format string, args ...any) error {
	return sandbox.Errorf(sandbox.ErrInvalid, format, args...)
}
