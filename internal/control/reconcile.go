package control

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"hutch/internal/clock"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// reconcileInterval paces the rounds that nothing prompts, and so all retries.
const reconcileInterval = 5 * time.Second

// keepInOrder reconciles a node's sandboxes for as long as the peer lasts.
func (c *Control) keepInOrder(p *peer) {
	if !sleepUntil(p.alive, c.opened) || !sleepUntil(p.alive, p.asked) {
		return
	}
	// No round waits for the one before, so a long pause holds up nothing else.
	var rounds tasks
	defer rounds.Wait()
	if p.client != nil {
		rounds.Go(p.watch)
	}
	for p.reconcileSoon.await(p.alive, reconcileInterval) {
		c.logFailure("cannot compare the sandboxes with their records", c.reconcile(p.alive, p, &rounds), "node", p.id)
	}
}

// watch prompts a round whenever the node has news.
func (p *peer) watch() {
	var version int64
	for p.alive.Err() == nil {
		if list, err := p.client.List(p.alive, &nodev1.ListRequest{AfterVersion: version}); err == nil {
			version = list.GetVersion()
			p.reconcileSoon.raise()
		} else {
			p.askSoon.raise()
			_ = clock.Sleep(p.alive, statusInterval)
		}
	}
}

// tasks runs at most one task of each kind for a sandbox.
type tasks struct {
	sync.WaitGroup
	underWay sync.Map
}

func (t *tasks) start(kind, id string, task func()) {
	key := [2]string{kind, id}
	if _, taken := t.underWay.LoadOrStore(key, true); !taken {
		t.Go(func() {
			defer t.underWay.Delete(key)
			task()
		})
	}
}

// A finding is what a round saw of one sandbox on one node.
type finding struct {
	// record was read before the runs were listed. If it still stands afterwards,
	// it stood while they were listed. It is zero if the sandbox was not active there.
	record store.Brief
	// listed says that the node answered, and lost that it is lost.
	listed, lost bool
	// own is the run that the record names, and strays are the sandbox's other runs.
	own    *nodev1.RunStatus
	strays []*nodev1.Run
}

// pressed is the number of the run if its node wants it paused, and otherwise zero.
func (f finding) pressed() int64 {
	if f.own.GetWantsPause() {
		return f.record.Run
	}
	return 0
}

// reconcile compares the records with a node and with memory, and starts a task for
// each sandbox that needs something done.
func (c *Control) reconcile(ctx context.Context, p *peer, tasks *tasks) error {
	published := c.publishedOn(p.id)
	records, err := c.store.ActiveBriefs(ctx, p.id)
	if err != nil {
		return err
	}
	view := p.look()
	var list *nodev1.ListResponse
	if view.answers() {
		list, err = p.client.List(ctx, &nodev1.ListRequest{})
	}
	nothing := finding{listed: view.answers() && err == nil, lost: view.Lost()}
	findings := collate(nothing, records, list.GetRuns())
	for id := range published {
		if _, ok := findings[id]; !ok {
			findings[id] = nothing
		}
	}
	for id, f := range findings {
		doDuty := func() { tasks.start("duty", id, func() { c.doDuty(id, f.pressed()) }) }
		if sb := published[id]; !c.isInOrder(f, sb) {
			tasks.start("tend", id, func() {
				c.tend(ctx, p, id, f)
				doDuty()
			})
		} else if c.dutyTo(sb, f.pressed()) != noDuty {
			doDuty()
		}
	}
	if nothing.lost && nothing.listed && len(list.GetRuns()) == 0 {
		slog.InfoContext(ctx, "a lost node is back, and has nothing left of its old runs", "node", p.id)
		return errors.Join(c.store.RegainNode(ctx, p.id), c.loadNodes(ctx))
	}
	return err
}

func collate(nothing finding, records []store.Brief, runs []*nodev1.RunStatus) map[string]finding {
	findings := make(map[string]finding, len(records))
	for _, record := range records {
		f := nothing
		f.record = record
		findings[record.ID] = f
	}
	for _, status := range runs {
		run := status.GetRun()
		f, ok := findings[run.GetSandboxId()]
		if !ok {
			f = nothing
		}
		if ok && !f.lost && f.record.Run == run.GetNumber() && !f.record.Phase.AtRest() {
			f.own = status
		} else {
			f.strays = append(f.strays, run)
		}
		findings[run.GetSandboxId()] = f
	}
	return findings
}

// isInOrder takes the sandbox's record as it is in memory, if it is.
func (c *Control) isInOrder(f finding, sb *sandbox.Sandbox) bool {
	switch {
	case sb == nil || sb.Version != f.record.Version || len(f.strays) > 0:
		return false
	case sb.Phase == sandbox.Suspended:
		return true
	case f.lost:
		return false
	case !sb.Phase.Settled():
		return c.isLocked(sb.ID) || c.seemsAlive(sb.Owner) || !f.listed && sb.Owner != c.instance
	case !f.listed:
		return true
	case sb.Hidden && sb.Owner != c.instance && !c.seemsAlive(sb.Owner):
		return false
	default:
		return f.own != nil && !f.own.GetFrozen() && !f.own.GetNeedsPolicy()
	}
}

// tend acts on a finding, which may by now be out of date.
func (c *Control) tend(ctx context.Context, p *peer, id string, f finding) {
	if p.tending.Acquire(ctx, 1) != nil {
		return
	}
	defer p.tending.Release(1)
	var current *sandbox.Sandbox
	err := c.attempt(ctx, everything, id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if current = sb; sb.NodeID != p.id || sb.Phase.AtRest() {
			return nil
		}
		return c.tendRecord(ctx, sb, f)
	})
	c.logUntended(id, err)
	if current == nil && !errors.Is(err, sandbox.ErrNotFound) {
		return
	}
	// The record was read after the list, and never goes back to a run that it has left.
	for _, run := range f.strays {
		if current == nil || current.NodeID != p.id || current.Run != run.GetNumber() || current.Phase.AtRest() {
			_, err := p.client.Stop(ctx, &nodev1.StopRequest{Run: run})
			c.logUntended(id, err)
		}
	}
}

// tendRecord puts in order a sandbox that may have a run on the finding's node.
func (c *Control) tendRecord(ctx context.Context, sb *sandbox.Sandbox, f finding) error {
	if f.lost {
		return c.writeOff(ctx, sb)
	}
	if !f.listed {
		if !sb.Phase.Settled() && sb.Owner == c.instance {
			// Another instance may still reach the node.
			_, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) { next.Owner = "" })
			return err
		}
		return nil
	}
	if sb.Hidden && sb.Owner != c.instance {
		// The build that it served ended with its server.
		if alive, err := c.isAlive(ctx, sb.Owner); err != nil || alive {
			return err
		}
		return c.kill(ctx, sb)
	}
	sb, err := c.settled(ctx, sb)
	if err != nil || sb.Phase != sandbox.Running || sb.Version != f.record.Version {
		return err
	}
	if f.own == nil {
		_, err = c.lose(ctx, sb, runVanished)
		return err
	}
	if f.own.GetNeedsPolicy() {
		err = c.restorePolicy(ctx, sb)
	}
	if f.own.GetFrozen() {
		err = errors.Join(err, c.thaw(ctx, sb))
	}
	return err
}

// logUntended reports a failure of background work on a sandbox, unless someone
// else has got there first.
func (c *Control) logUntended(id string, err error) {
	if !errors.Is(err, sandbox.ErrNotFound) && !isStale(err) {
		c.logFailure("cannot put a sandbox in order", err, "sandbox", id)
	}
}

// logFailure reports an error of background work, unless shutdown is the cause.
func (c *Control) logFailure(message string, err error, args ...any) {
	if err != nil && c.alive.Err() == nil {
		slog.ErrorContext(c.alive, message, append(args, "error", err)...)
	}
}
