package store

import (
	"log/slog"
	"testing"
	"time"

	"hutch/internal/sandbox"
)

func addImageBuild(t *testing.T, s *Store, template, image, tag string) *sandbox.Build {
	b := &sandbox.Build{
		ID: sandbox.NewID(), TemplateID: template, Status: sandbox.BuildReady,
		Source: sandbox.Source{Image: image}, Tags: []string{tag},
	}
	must(t, s.InsertBuild(t.Context(), b))
	return b
}

func TestCacheOverflowSparesNewStepsAndThoseOfBuilds(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		template, err := s.EnsureTemplate(ctx, addTeam(t, s, "cache").ID, "app")
		must(t, err)
		addImageBuild(t, s, template.ID, "built", "v1")
		for _, image := range []string{"reused", "old", "built", "new"} {
			must(t, s.CacheStep(ctx, "cache/"+image, sandbox.Stage{Source: sandbox.Source{Image: image}}, 5<<30))
			time.Sleep(time.Millisecond)
		}
		_, err = s.CachedStep(ctx, "cache/reused", "build/1")
		must(t, err)
		_, err = s.CacheOverflow(ctx, 15<<30)
		wantError(t, err, sandbox.ErrNotFound)

		since, err := s.CacheOverflow(ctx, 10<<30)
		must(t, err)
		must(t, s.Release(ctx, "cache/", since))
		_, err = s.CachedStep(ctx, "cache/old", "build/1")
		wantError(t, err, sandbox.ErrNotFound)
		if left, err := s.Holders(ctx, "cache/"); err != nil || len(left) != 3 {
			t.Errorf("left: %q, %v", left, err)
		}
	})
}

func TestDropUntaggedBuildsKeepsToItsTeam(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		teams := []string{addTeam(t, s, "one").ID, addTeam(t, s, "two").ID}
		for _, team := range teams {
			template, err := s.EnsureTemplate(ctx, team, "app")
			must(t, err)
			old := addImageBuild(t, s, template.ID, "a", "v1")
			must(t, s.AppendBuildLog(ctx, old.ID, 0, []sandbox.BuildLogEntry{{Time: Now(), Level: slog.LevelWarn, Message: "x"}}))
			addImageBuild(t, s, template.ID, "b", "v1")
		}
		removed, err := s.DropUntaggedBuilds(ctx, teams[0])
		must(t, err)
		for i, team := range teams {
			listed, _, err := s.TemplateSummaries(ctx, team, sandbox.Page{})
			must(t, err)
			if removed != 1 || len(listed) != 1 || listed[0].BuildCount != 1+i {
				t.Errorf("%d removed, and team %d lists %+v", removed, i, listed)
			}
		}
	})
}
