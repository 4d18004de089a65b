package store

import (
	"testing"
	"time"

	"hutch/internal/sandbox"
)

// Whatever is stray gets its files removed.
func TestOnlyUnfinishedAndDeletedVolumesAreStray(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team, otherTeam := t.Context(), addTeam(t, s, "a"), addTeam(t, s, "b")
		begin := func(team string) *sandbox.Volume {
			v := &sandbox.Volume{ID: sandbox.NewID(), TeamID: team, Name: "same", Home: "node"}
			must(t, s.BeginVolume(ctx, v))
			return v
		}
		wantStray := func(since time.Duration, ids ...string) {
			t.Helper()
			strays, err := s.StrayVolumes(ctx, time.Now().Add(since))
			must(t, err)
			var got []string
			for _, v := range strays {
				got = append(got, v.ID)
			}
			wantEqual(t, got, ids)
		}
		first, second, theirs := begin(team.ID), begin(team.ID), begin(otherTeam.ID)
		must(t, s.FinishVolume(ctx, first))
		must(t, s.FinishVolume(ctx, theirs))
		wantError(t, s.FinishVolume(ctx, second), sandbox.ErrInvalid)
		wantStray(-time.Hour)
		wantStray(time.Hour, second.ID)

		listed, err := s.Volumes(ctx, team.ID)
		must(t, err)
		wantEqual(t, listed, []*sandbox.Volume{first})
		_, err = s.Volume(ctx, team.ID, theirs.ID)
		wantError(t, err, sandbox.ErrNotFound)

		must(t, s.DeleteVolume(ctx, first))
		wantError(t, s.DeleteVolume(ctx, first), sandbox.ErrNotFound)
		wantStray(-time.Hour, first.ID)
		must(t, s.Apply(ctx, ForgetStrayVolume(first.ID)))
		wantStray(time.Hour, second.ID)
	})
}
