package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/errgroup"

	"hutch/internal/sandbox"
)

// wantCounted compares the kept counts with the records.
func wantCounted(t *testing.T, s *Store, teams ...*sandbox.Team) {
	t.Helper()
	for _, team := range teams {
		var got, want [2]int
		must(t, errors.Join(s.row(t.Context(), countRunning, team.ID).Scan(&got[0]), s.row(t.Context(), countTotal, team.ID).Scan(&got[1])))
		must(t, s.row(t.Context(), `SELECT count(*) FILTER (WHERE phase <> 'paused'), count(*) FROM sandboxes WHERE team_id = $1 AND NOT hidden`, team.ID).
			Scan(&want[0], &want[1]))
		wantEqual(t, got, want)
	}
}

// churn takes sandboxes through seeded changes, some of which are rolled back.
func churn(t *testing.T, s *Store, teams ...*sandbox.Team) {
	phases := []sandbox.Phase{sandbox.Running, sandbox.Paused, sandbox.Suspended, sandbox.Paused}
	var callers errgroup.Group
	for seed := range uint64(8) {
		callers.Go(func() (err error) {
			random, ctx := rand.New(rand.NewPCG(seed, 0)), t.Context()
			for range 10 {
				sb := newSandbox(teams[random.IntN(len(teams))], phases[random.IntN(len(phases))])
				sb.Hidden = random.IntN(5) == 0
				err = errors.Join(err, s.Apply(ctx, Insert(sb)))
				for range random.IntN(4) {
					sb.Version, sb.Phase = sb.Version+1, phases[random.IntN(len(phases))]
					err = errors.Join(err, s.Apply(ctx, Swap(sb)))
				}
				switch random.IntN(3) {
				case 0:
					err = errors.Join(err, s.Apply(ctx, Delete(sb)))
				case 1:
					_ = s.Apply(ctx, Delete(sb), func(context.Context, queries) error { return ErrStale })
				}
			}
			return err
		})
	}
	must(t, callers.Wait())
}

func TestCountsFollowEveryChangeAndCopy(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, a, b := t.Context(), addTeam(t, s, "a"), addTeam(t, s, "b")
		churn(t, s, a, b)
		wantCounted(t, s, a, b)

		backup := openStore(t, t.TempDir(), "")
		must(t, s.CopyTo(ctx, backup))
		onBoth(t, func(t *testing.T, restored *Store) {
			must(t, backup.CopyTo(ctx, restored))
			wantCounted(t, restored, a, b)
		})

		must(t, s.Apply(ctx, statement(`DELETE FROM sandboxes WHERE phase = 'paused' OR team_id = $1`, a.ID)))
		must(t, s.DeleteTeam(ctx, a.ID))
		wantCounted(t, s, a, b)
	})
}

func TestCountsBeginWithWhatWasStored(t *testing.T) {
	onBothURLs(t, func(t *testing.T, url string) {
		dir := t.TempDir()
		s := openStore(t, dir, url)
		undo := `DROP FUNCTION add_to_counts, count_rows, count_phase CASCADE`
		if s.isSQLite() {
			undo = `DROP TRIGGER count_team; DROP TRIGGER count_insert; DROP TRIGGER count_delete; DROP TRIGGER count_update`
		}
		_, err := s.db.ExecContext(t.Context(), undo+`; DROP TABLE sandbox_counts; DELETE FROM goose_db_version WHERE version_id = 3`)
		must(t, err)
		a, b, empty := addTeam(t, s, "a"), addTeam(t, s, "b"), addTeam(t, s, "c")
		churn(t, s, a, b)

		upgraded := openStore(t, dir, url)
		wantCounted(t, upgraded, a, b, empty)
		// An instance from before the upgrade may go on.
		churn(t, s, a, empty)
		wantCounted(t, upgraded, a, b, empty)
	})
}
