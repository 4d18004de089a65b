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
	"fmt"
	"sync"

	"golang.org/x/sync/singleflight"

	"hutch/internal/blob"
	"hutch/internal/control"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	// Builds beyond these wait their turn.
	maxRunning, maxRunningPerTeam = 12, 4
	// maxPerTeam counts a team's running and waiting builds.
	maxPerTeam = 100
)

var errStopped = sandbox.Errorf(sandbox.ErrUnavailable, "the server stopped during the build")

// Config holds what a Service needs.
type Config struct {
	Store   *store.Store
	Control *control.Control
	// Images gives a node's image service.
	Images func(control.Node) nodev1.ImageServiceClient
	// UploadDir holds the files that clients send for builds.
	UploadDir string
	// Bucket, if set, holds them instead, for all control instances.
	Bucket *blob.Bucket
	// DebianImage, if set, is an OCI image of Debian 13 to make the built-in
	// templates from, in place of mmdebstrap.
	DebianImage string
	// DiskReserve is the bytes that uploads leave free.
	DiskReserve int64
	// CacheBytes bounds the cached steps that no build has.
	CacheBytes int64
	// Runtime changes with the engine and the programs that run in guests.
	Runtime string
	// Progress shows that a built-in template is being made. It returns a
	// function to tell of each stage, and one to call at the end.
	Progress func(name string) (update func(stage string), done func())
}

// Service builds and names templates.
type Service struct {
	Config
	// holderPrefix marks the holds of this server's unfinished builds.
	holderPrefix string
	uploads      uploads
	turns        chan struct{}
	making       singleflight.Group
	// installing has the names of the built-in templates that wait for their packages.
	installing sync.Map

	ctx  context.Context
	stop context.CancelCauseFunc

	mu    sync.Mutex
	teams map[string]*teamBuilds
	work  sync.WaitGroup
}

// teamBuilds are a team's builds on this server.
type teamBuilds struct {
	admitted int
	turns    chan struct{}
}

// Open fails the builds that an earlier process left unfinished, and has control
// make built-in templates on first use.
func Open(ctx context.Context, config Config) (*Service, error) {
	s := &Service{
		Config: config, holderPrefix: buildPrefix + config.Control.Instance() + "/", uploads: uploadsInDir(config.UploadDir),
		turns: make(chan struct{}, maxRunning), teams: map[string]*teamBuilds{},
	}
	s.ctx, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := s.failUnfinished(ctx); err != nil {
		return nil, err
	}
	s.Control.OnMissingTemplate(s.provideForCreate)
	if config.Bucket != nil {
		s.uploads = uploadsInBucket{config.Bucket, config.UploadDir}
		s.work.Go(s.watchOthers)
	}
	s.work.Go(s.expire)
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
func (s *Service) admit(team string) (turns chan struct{}, release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, nil, errStopped
	}
	if s.teams[team] == nil {
		s.teams[team] = &teamBuilds{turns: make(chan struct{}, maxRunningPerTeam)}
	}
	builds := s.teams[team]
	if builds.admitted >= maxPerTeam {
		return nil, nil, sandbox.Errorf(sandbox.ErrQuota, "the team has %d builds under way already", maxPerTeam)
	}
	builds.admitted++
	s.work.Add(1)
	return builds.turns, func() {
		s.mu.Lock()
		builds.admitted--
		s.mu.Unlock()
		s.work.Done()
	}, nil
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
