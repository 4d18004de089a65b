package control

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// maxForks is the most copies that one fork may ask for.
const maxForks = 100

// saveCopy saves a sandbox as the given state and leaves it running. The steps
// must refer to that state, or it will be collected.
func (c *Control) saveCopy(ctx context.Context, sb *sandbox.Sandbox, state sandbox.SavedState, steps ...store.Step) error {
	sb, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) { next.Phase, next.Pending = sandbox.Copying, state })
	if err != nil {
		return err
	}
	described, err := c.checkpoint(ctx, sb, false)
	if err != nil {
		_, err = c.abandonSave(ctx, sb, err)
		return err
	}
	sb, err = c.commit(ctx, sb, func(next *sandbox.Sandbox) { next.Phase, next.Pending = sandbox.Running, sandbox.SavedState{} },
		append(steps, described)...)
	if err != nil {
		_, undoErr := c.settle(ctx, sb)
		return errors.Join(err, undoErr)
	}
	return nil
}

// Snapshot saves a running sandbox, with its memory or only its files, as
// something to create others from. The name may be empty, and may hold a tag.
func (c *Control) Snapshot(ctx context.Context, team, id, name string, memory bool) (*sandbox.Snapshot, error) {
	snapshot, repeated := earlierEffect[sandbox.Snapshot](ctx)
	if repeated {
		return &snapshot, c.store.Sync()
	}
	ref, err := c.snapshotRef(ctx, team, name)
	if err != nil {
		return nil, err
	}
	err = c.change(ctx, ownedBy(team), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if sb, err = c.awake(ctx, sb); err != nil {
			return err
		}
		state := sandbox.SavedState{ID: sandbox.NewID(), Memory: memory}
		return c.saveCopy(ctx, sb, state, store.AddSnapshot(sb, state.ID, ref, &snapshot), noteEffect(ctx, &snapshot))
	})
	if err != nil {
		return nil, err
	}
	return &snapshot, c.store.Sync()
}

func (c *Control) snapshotRef(ctx context.Context, teamID, name string) (sandbox.Ref, error) {
	if name == "" {
		return sandbox.Ref{}, nil
	}
	ref, err := sandbox.ParseRef(name)
	if err != nil || ref.Team == "" {
		return ref, err
	}
	team, err := c.store.Team(ctx, teamID)
	if err == nil && !strings.EqualFold(team.Name, ref.Team) {
		err = sandbox.Errorf(sandbox.ErrInvalid, "the name %q belongs to another team than %q", name, team.Name)
	}
	return ref, err
}

// Snapshots lists a team's snapshots, newest first, and gives the next page's token.
func (c *Control) Snapshots(ctx context.Context, team string, filter sandbox.SnapshotFilter, page sandbox.Page) ([]*sandbox.Snapshot, string, error) {
	return c.store.Snapshots(ctx, team, filter, page)
}

// DeleteTemplate deletes a team's template or snapshot, unless a sandbox uses it.
func (c *Control) DeleteTemplate(ctx context.Context, team, reference string) error {
	ref, err := sandbox.ParseRef(reference)
	if err != nil {
		return sandbox.Errorf(sandbox.ErrNotFound, "%s", err.Error())
	}
	if err := c.store.DeleteTemplate(ctx, team, ref); err != nil {
		return err
	}
	c.CollectSoon()
	return nil
}

// Forked is one copy of a fork, or the reason that there is none.
type Forked struct {
	Sandbox *sandbox.Sandbox
	Err     error
}

// Fork starts count copies of a running sandbox, each with timeout to live, from
// one checkpoint. The copies fail one by one.
func (c *Control) Fork(ctx context.Context, teamID, id string, count int, timeout time.Duration) ([]Forked, error) {
	if count < 1 || count > maxForks {
		return nil, sandbox.Errorf(sandbox.ErrInvalid, "the count must be from 1 to %d", maxForks)
	}
	team, err := c.teamAllowing(ctx, teamID, timeout)
	if err != nil {
		return nil, err
	}
	var unlocks []func()
	ids, repeated := earlierEffect[[]string](ctx)
	if !repeated {
		err = c.change(ctx, ownedBy(teamID), id, func(ctx context.Context, sb *sandbox.Sandbox) error {
			ids, unlocks, err = c.recordForks(ctx, team, sb, count, timeout)
			return err
		})
		if err != nil {
			return nil, err
		}
	}

	overQuota := Forked{Err: sandbox.Errorf(sandbox.ErrQuota, "the team has reached its quota of sandboxes")}
	forks := slices.Repeat([]Forked{overQuota}, count)
	var group errgroup.Group
	group.SetLimit(parallelism())
	for i, id := range ids {
		group.Go(func() error {
			if repeated {
				forks[i].Sandbox, forks[i].Err = c.await(ctx, teamID, id)
			} else {
				defer unlocks[i]()
				forks[i] = c.startFork(ctx, id)
			}
			// A reply that is kept must not disown a copy. A repeat gets them all.
			if forks[i].Err != nil && requestOf(ctx) != nil && c.mayYetRun(ctx, id) {
				return sandbox.Errorf(sandbox.ErrUnavailable, "a copy has not started yet, so repeat the call: %s", forks[i].Err.Error())
			}
			return nil
		})
	}
	return forks, group.Wait()
}

func (c *Control) mayYetRun(ctx context.Context, id string) bool {
	sb, err := c.store.Sandbox(ctx, id)
	return !errors.Is(err, sandbox.ErrNotFound) && (err != nil || sb.Phase != sandbox.Killing)
}

// recordForks saves a sandbox and records as many copies as the quota allows. It
// returns them locked, so that the reconciler leaves their start to the caller.
func (c *Control) recordForks(
	ctx context.Context, team *sandbox.Team, source *sandbox.Sandbox, count int, timeout time.Duration,
) (ids []string, unlocks []func(), err error) {
	if source, err = c.awake(ctx, source); err != nil {
		return nil, nil, err
	}
	room, err := c.store.Room(ctx, team)
	if err != nil || room == 0 {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			for _, unlock := range unlocks {
				unlock()
			}
		}
	}()
	count = min(count, room)
	n, err := c.needsOfCopy(ctx, source)
	if err != nil {
		return nil, nil, err
	}
	if len(source.Mounts) > 0 {
		n.volumeNode = source.NodeID
	}
	state := sandbox.SavedState{ID: sandbox.NewID(), Memory: true}
	spec := source.Spec
	spec.Timeout = timeout
	steps := []store.Step{store.AdmitNew(team, count)}
	for range count {
		fork := c.newSandbox(team.ID, source.TemplateID, sandbox.Source{State: state.ID}, spec)
		var placed store.Step
		if fork.NodeID, placed, err = c.place(n, fork); err != nil {
			return nil, unlocks, err
		}
		unlock, err := c.lock(ctx, fork.ID)
		if err != nil {
			return nil, unlocks, err
		}
		ids, unlocks, steps = append(ids, fork.ID), append(unlocks, unlock), append(steps, placed, store.Insert(fork))
	}
	return ids, unlocks, c.saveCopy(ctx, source, state, append(steps, noteEffect(ctx, ids))...)
}

func (c *Control) startFork(ctx context.Context, id string) Forked {
	ctx, cancel := detach(ctx)
	defer cancel()
	sb, err := c.store.Sandbox(ctx, id)
	if err == nil {
		sb, err = c.settle(ctx, sb)
	}
	if err != nil {
		return Forked{Err: err}
	}
	return Forked{Sandbox: sb}
}
