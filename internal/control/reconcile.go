package control

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

// reconcileInterval paces the rounds that nothing prompts, and so all retries.
const reconcileInterval = 5 * time.Second

// watchNode prompts a round whenever the node has news.
func (c *Control) watchNode() {
	var version int64
	for c.alive.Err() == nil {
		list, err := c.node.List(c.alive, &nodev1.ListRequest{AfterVersion: version})
		if err == nil {
			version = list.GetVersion()
			c.reconcileSoon.raise()
			continue
		}
		select {
		case <-time.After(reconcileInterval):
		case <-c.alive.Done():
		}
	}
}

func (c *Control) keepReconciling() {
	// No round waits for the one before, so a long pause holds up nothing else.
	var rounds errgroup.Group
	defer rounds.Wait() //nolint:errcheck // Its tasks log their own failures.
	for {
		select {
		case <-c.reconcileSoon:
		case <-time.After(reconcileInterval):
		case <-c.alive.Done():
			return
		}
		c.logFailure("cannot compare the sandboxes with their records", c.reconcile(c.alive, &rounds))
	}
}

// A finding is what a round saw of one sandbox.
type finding struct {
	// record was read before the runs were listed. If it still stands afterwards,
	// it stood while they were listed. It is nil if the sandbox was not active.
	record *sandbox.Sandbox
	// own is the run that the record names, and others are the sandbox's other runs.
	own    *nodev1.RunStatus
	others []*nodev1.Run
}

// reconcile compares the records with the node and with memory, and starts a task
// in the group for each sandbox that needs something done.
func (c *Control) reconcile(ctx context.Context, tasks *errgroup.Group) error {
	published := c.publishedVersions()
	findings, err := c.survey(ctx)
	if err != nil {
		return err
	}
	for id := range published {
		if _, ok := findings[id]; !ok {
			findings[id] = finding{}
		}
	}
	for id, f := range findings {
		if c.isInOrder(f, published[id]) {
			continue
		}
		if _, waiting := c.tending.LoadOrStore(id, true); !waiting {
			tasks.Go(func() error {
				defer c.tending.Delete(id)
				c.tend(ctx, id, f)
				return nil
			})
		}
	}
	return nil
}

func (c *Control) survey(ctx context.Context) (map[string]finding, error) {
	records, err := c.store.ActiveSandboxes(ctx, c.nodeID)
	if err != nil {
		return nil, err
	}
	list, err := c.node.List(ctx, &nodev1.ListRequest{})
	if err != nil {
		return nil, err
	}
	findings := make(map[string]finding, len(records))
	for _, sb := range records {
		findings[sb.ID] = finding{record: sb}
	}
	for _, status := range list.GetRuns() {
		run := status.GetRun()
		f := findings[run.GetSandboxId()]
		if f.record != nil && f.record.Run == run.GetNumber() && f.record.Phase != sandbox.Suspended {
			f.own = status
		} else {
			f.others = append(f.others, run)
		}
		findings[run.GetSandboxId()] = f
	}
	return findings, nil
}

func (c *Control) isInOrder(f finding, publishedVersion int64) bool {
	switch sb := f.record; {
	case sb == nil:
		return false
	case !sb.Phase.Settled():
		return c.isLocked(sb.ID)
	case sb.Version != publishedVersion, isOverdue(sb), len(f.others) > 0:
		return false
	case sb.Phase == sandbox.Suspended:
		return true
	default:
		return f.own != nil && !f.own.GetFrozen() && !f.own.GetWantsPause() && !f.own.GetNeedsPolicy()
	}
}

// tend acts on a finding, which may by now be out of date.
func (c *Control) tend(ctx context.Context, id string, f finding) {
	err := c.locked(ctx, everything, id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if sb.Hidden && sb.Owner != c.instance {
			// The build that it served ended with its server.
			return c.kill(ctx, sb)
		}
		sb, err := c.settled(ctx, sb)
		if err != nil {
			return err
		}
		for _, run := range f.others {
			if sb.Phase != sandbox.Running || run.GetNumber() != sb.Run {
				err = errors.Join(err, c.stopRun(ctx, run))
			}
		}
		if sb.Phase == sandbox.Running && f.record != nil && f.record.Version == sb.Version {
			return errors.Join(err, c.tendRun(ctx, sb, f.own))
		}
		return errors.Join(err, c.expire(ctx, sb))
	})
	if errors.Is(err, sandbox.ErrNotFound) {
		// An id is never used again, so nothing can claim these runs.
		err = nil
		for _, run := range f.others {
			err = errors.Join(err, c.stopRun(ctx, run))
		}
	}
	c.logFailure("cannot put a sandbox in order", err, "sandbox", id)
}

// tendRun acts on the status of a Running sandbox's run, which is nil if it has none.
func (c *Control) tendRun(ctx context.Context, sb *sandbox.Sandbox, status *nodev1.RunStatus) (err error) {
	if status == nil {
		slog.WarnContext(ctx, "a running sandbox was lost", "sandbox", sb.ID)
		_, err = c.lose(ctx, sb)
		return err
	}
	if status.GetNeedsPolicy() {
		err = c.restorePolicy(ctx, sb)
	}
	if status.GetFrozen() {
		_, thawErr := c.node.Thaw(ctx, &nodev1.ThawRequest{Run: runOf(sb)})
		err = errors.Join(err, thawErr)
	}
	if status.GetWantsPause() && !sb.Hidden && !isOverdue(sb) {
		return errors.Join(err, c.pauseUnasked(ctx, sb, true, sandbox.ForPressure))
	}
	return errors.Join(err, c.expire(ctx, sb))
}

// attend is change for work that no caller waits for.
func (c *Control) attend(ctx context.Context, id string, act action) {
	if err := c.change(ctx, everything, id, act); !errors.Is(err, sandbox.ErrNotFound) {
		c.logFailure("cannot put a sandbox in order", err, "sandbox", id)
	}
}

// logFailure reports an error of background work, unless shutdown is the cause.
func (c *Control) logFailure(message string, err error, args ...any) {
	if err != nil && c.alive.Err() == nil {
		slog.ErrorContext(c.alive, message, append(args, "error", err)...)
	}
}
