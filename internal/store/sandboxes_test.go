package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hutch/internal/sandbox"
)

func newSandbox(team *sandbox.Team, phase sandbox.Phase) *sandbox.Sandbox {
	return &sandbox.Sandbox{ID: sandbox.NewID(), TeamID: team.ID, Phase: phase, NodeID: "n", Run: 1, Version: 1, StartedAt: Now()}
}

func addSandbox(t *testing.T, s *Store, team *sandbox.Team, phase sandbox.Phase) *sandbox.Sandbox {
	t.Helper()
	sb := newSandbox(team, phase)
	must(t, s.Apply(t.Context(), Insert(sb)))
	return sb
}

// saveState gives a sandbox a saved state.
func saveState(t *testing.T, s *Store, sb *sandbox.Sandbox) string {
	t.Helper()
	sb.Version, sb.Pending.ID = sb.Version+1, sandbox.NewID()
	must(t, s.Apply(t.Context(), Swap(sb)))
	sb.Version, sb.Saved, sb.Pending = sb.Version+1, sb.Pending, sandbox.SavedState{}
	must(t, s.Apply(t.Context(), Swap(sb)))
	return sb.Saved.ID
}

// race runs a function several times at once, and counts its successes.
func race(t *testing.T, times int, failure error, try func() error) int {
	t.Helper()
	var wins atomic.Int32
	var group sync.WaitGroup
	for range times {
		group.Go(func() {
			if err := try(); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, failure) {
				t.Error(err)
			}
		})
	}
	group.Wait()
	return int(wins.Load())
}

func TestSandboxKeepsEveryFieldAndChangesOnlyBySwap(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team := t.Context(), addTeam(t, s, "a")
		sb := addSandbox(t, s, team, sandbox.Running)
		state := saveState(t, s, sb)
		stale := *sb
		sb.Version++
		sb.Phase, sb.Suspension, sb.Owner, sb.Run = sandbox.Resuming, sandbox.ForMove, "me", 1<<40
		sb.NodeID, sb.FormerNodes, sb.Deadline, sb.PausedAt = "m", []string{"n"}, Now().Add(time.Hour), Now()
		sb.Origin, sb.Saved.Memory = sandbox.Source{Image: "i", State: state, Reboot: true}, true
		sb.Env = map[string]string{"odd": "\x00 ' \" é"}
		wantEqual(t, race(t, 8, ErrStale, func() error { return s.Apply(ctx, Swap(sb)) }), 1)
		got, err := s.Sandbox(ctx, sb.ID)
		must(t, err)
		wantEqual(t, got, sb)

		extra := newSandbox(team, sandbox.Running)
		wantError(t, s.Apply(ctx, Insert(extra), Delete(&stale)), ErrStale)
		must(t, s.Apply(ctx, Delete(sb)))
		for _, id := range []string{sb.ID, extra.ID} {
			_, err = s.Sandbox(ctx, id)
			wantError(t, err, sandbox.ErrNotFound)
		}
	})
}

func TestListsFilterAndPage(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team, began := t.Context(), addTeam(t, s, "a"), Now()
		addSandbox(t, s, addTeam(t, s, "b"), sandbox.Running)
		long := strings.Repeat("x", 10_000)
		var stored []*sandbox.Sandbox
		for i := range 30 {
			sb := newSandbox(team, []sandbox.Phase{sandbox.Running, sandbox.Paused, sandbox.Pausing, sandbox.Suspended, sandbox.Killing}[i%5])
			sb.StartedAt, sb.Hidden = began.Add(time.Duration(i/3)*time.Second), i == 0
			sb.ID = fmt.Sprintf("s%02d", i)
			sb.Metadata = map[string]string{"parity": fmt.Sprint(i % 2), long: fmt.Sprint(i % 3)}
			must(t, s.Apply(ctx, Insert(sb)))
			stored = append(stored, sb)
		}
		for _, c := range []struct {
			filter sandbox.Filter
			takes  func(i int) bool
		}{
			{sandbox.Filter{}, func(int) bool { return true }},
			{sandbox.Filter{OldestFirst: true, States: []sandbox.State{"running"}}, func(i int) bool { return i%5 == 0 || i%5 == 2 }},
			{sandbox.Filter{Metadata: map[string]string{"parity": "1", long: "2"}}, func(i int) bool { return i%6 == 5 }},
			{sandbox.Filter{StartedAfter: began.Add(7 * time.Second)}, func(i int) bool { return i >= 21 }},
			{sandbox.Filter{Template: "unknown"}, func(int) bool { return false }},
		} {
			var want, got []string
			for i, sb := range stored {
				if c.takes(i) && !sb.Hidden && sb.Phase != sandbox.Killing {
					want = append(want, sb.ID)
				}
			}
			if !c.filter.OldestFirst {
				slices.Reverse(want)
			}
			for page := (sandbox.Page{Limit: 4}); ; {
				items, next, err := s.Sandboxes(ctx, team.ID, c.filter, page)
				must(t, err)
				for _, sb := range items {
					got = append(got, sb.ID)
				}
				if page.Token = next; next == "" {
					break
				}
			}
			wantEqual(t, got, want)
		}
		_, _, err := s.Sandboxes(ctx, team.ID, sandbox.Filter{}, sandbox.Page{Token: "junk"})
		wantError(t, err, sandbox.ErrInvalid)
		running, err := s.CountRunning(ctx, team.ID)
		must(t, err)
		wantEqual(t, running, 11)
	})
}

func TestQuotaHoldsUnderRaces(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		team := addTeam(t, s, "a")
		team.Quota = sandbox.Quota{Running: 3, Total: 5}
		admit := func(phase sandbox.Phase) func() error {
			return func() error { return s.Apply(t.Context(), AdmitNew(team, 1), Insert(newSandbox(team, phase))) }
		}
		addSandbox(t, s, team, sandbox.Paused)
		addSandbox(t, s, team, sandbox.Suspended)
		wantEqual(t, race(t, 12, sandbox.ErrQuota, admit(sandbox.Starting)), 2)
		team.Quota.Running = 0
		wantEqual(t, race(t, 12, sandbox.ErrQuota, admit(sandbox.Starting)), 1)
	})
}

func TestStateStaysWhileAnythingRefersToIt(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team := t.Context(), addTeam(t, s, "a")
		sb := addSandbox(t, s, team, sandbox.Running)
		state := saveState(t, s, sb)
		wantDropped := func(want bool) {
			t.Helper()
			unused, err := s.UnusedStates(ctx)
			must(t, err)
			dropped, err := s.DropState(ctx, state)
			must(t, err)
			wantEqual(t, [2]bool{len(unused) == 1, dropped}, [2]bool{want, want})
		}
		wantDropped(false)

		must(t, s.Apply(ctx, NeedCPU(state, "v3"), NoteLoss(sb, "why"), Delete(sb)))
		wantDropped(false)
		level, err := s.NeededCPU(ctx, state)
		must(t, err)
		wantEqual(t, level, "v3")
		loss, err := s.Loss(ctx, team.ID, sb.ID)
		must(t, err)
		snapshots, _, err := s.Snapshots(ctx, team.ID, sandbox.SnapshotFilter{SandboxID: sb.ID}, sandbox.Page{})
		must(t, err)
		wantEqual(t, loss, &sandbox.Loss{SandboxID: sb.ID, Nodes: []string{"n"}, Cause: "why", Snapshot: snapshots[0].ID(), At: loss.At})
		_, err = s.Loss(ctx, "another team", sb.ID)
		wantError(t, err, sandbox.ErrNotFound)

		ref, created := sandbox.Ref{Name: snapshots[0].Template.ID}, newSandbox(team, sandbox.Starting)
		created.TemplateID, created.Origin.State = ref.Name, state
		must(t, s.Apply(ctx, Insert(created)))
		wantError(t, s.DeleteTemplate(ctx, team.ID, ref), sandbox.ErrInvalid)
		must(t, s.Apply(ctx, Delete(created), Hold("build", created.Origin)))
		must(t, s.DeleteTemplate(ctx, team.ID, ref))
		wantDropped(false)

		must(t, s.Release(ctx, "bu", time.Now()))
		wantDropped(true)
		wantError(t, s.Apply(ctx, Insert(created)), sandbox.ErrNotFound)
	})
}
