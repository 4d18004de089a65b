package store

import (
	"slices"
	"sync"
	"testing"

	"hutch/internal/sandbox"
)

func TestDeleteTagSparesOtherTagsAndTheLast(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		template, err := s.EnsureTemplate(ctx, addTeam(t, s, "tagged").ID, "app")
		must(t, err)
		a, b, c := addImageBuild(t, s, template.ID, "a", "a"), addImageBuild(t, s, template.ID, "b", "b"), addImageBuild(t, s, template.ID, "c", "c")
		must(t, s.MoveTags(ctx, a, []string{"stable"}))
		images := func(filter sandbox.BuildFilter) (names []string) {
			builds, _, err := s.FindBuilds(ctx, template.ID, filter, sandbox.Page{})
			must(t, err)
			for _, build := range builds {
				names = append(names, build.Source.Image)
			}
			return slices.Sorted(slices.Values(names))
		}
		filter := sandbox.BuildFilter{Tags: []string{"a", "stable", "c"}, Statuses: []sandbox.BuildStatus{sandbox.BuildReady, sandbox.BuildFailed}}
		if got := images(filter); !slices.Equal(got, []string{"a", "c"}) {
			t.Errorf("the filter selects %q", got)
		}
		for _, step := range []struct {
			build   *sandbox.Build
			tag     string
			deleted bool
			left    []string
		}{{a, "a", true, []string{"a", "b", "c"}}, {b, b.ID, true, []string{"a", "c"}}, {a, "stable", true, []string{"c"}}, {c, "c", false, []string{"c"}}} {
			deleted, err := s.DeleteTag(ctx, step.build, step.tag)
			must(t, err)
			if left := images(sandbox.BuildFilter{}); deleted != step.deleted || !slices.Equal(left, step.left) {
				t.Errorf("deleting %s gives %t and leaves %q", step.tag, deleted, left)
			}
		}
	})
}

func TestTagsDeletedAtOnceLeaveTheLast(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team := t.Context(), addTeam(t, s, "tagged").ID
		for range 10 {
			template, err := s.EnsureTemplate(ctx, team, "")
			must(t, err)
			builds := []*sandbox.Build{addImageBuild(t, s, template.ID, "a", "a"), addImageBuild(t, s, template.ID, "b", "b")}
			var deletes sync.WaitGroup
			for _, b := range builds {
				deletes.Go(func() { _, _ = s.DeleteTag(ctx, b, b.Tags[0]) })
			}
			deletes.Wait()
			tags, err := s.Tags(ctx, template.ID)
			must(t, err)
			wantEqual(t, len(tags), 1)
		}
	})
}
