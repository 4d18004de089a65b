package control

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// maxRefusals is how many full nodes one start tries.
const maxRefusals = 4

func (c *Control) finishStart(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	policy, err := c.policy(ctx, sb)
	if err != nil {
		return c.abandonStart(ctx, sb, err)
	}
	return c.start(ctx, sb, policy, false)
}

// start carries out Starting or Resuming, on another node if the recorded one is full.
func (c *Control) start(ctx context.Context, sb *sandbox.Sandbox, policy *nodev1.Policy, pooled bool) (*sandbox.Sandbox, error) {
	var refused []string
	for renewed := false; ; {
		p, err := c.usablePeer(ctx, sb.NodeID)
		if err != nil {
			return c.abandonStart(ctx, sb, err)
		}
		request := startRequest(sb, policy)
		request.Shared = pooled
		if request.Ticket, err = c.ticket(ctx, p, sb); err != nil {
			return sb, err
		}
		_, err = p.client.Start(ctx, request)
		if err == nil {
			return c.confirmStart(ctx, sb)
		}
		if connect.CodeOf(err) == connect.CodeAborted && !renewed {
			// The node has restarted since it gave the ticket.
			p.ask()
			renewed = true
			continue
		}
		c.prompt(sb.NodeID)
		if refused = append(refused, sb.NodeID); connect.CodeOf(err) == connect.CodeResourceExhausted && len(refused) < maxRefusals {
			var moved bool
			if sb, moved = c.tryElsewhere(ctx, sb, refused); moved {
				continue
			}
		}
		if isMissing(err) {
			return c.abandonStart(ctx, sb, sandbox.Errorf(sandbox.ErrDamaged, "the sandbox could not be started: %s", reason(err)))
		}
		cause := nodeError("the sandbox could not be started", err)
		if sb.Moving() && connect.CodeOf(err) == connect.CodeUnavailable && c.mayBeUp(ctx, sb) {
			// To stop it would roll back a sandbox that its user never paused. The reconciler asks again.
			return sb, cause
		}
		return c.abandonStart(ctx, sb, cause)
	}
}

// ticket gives one that the node gave before the record was last seen to stand. With
// it, the Start of an instance that stalls cannot outlast the node's memory of a Stop.
func (c *Control) ticket(ctx context.Context, p *peer, sb *sandbox.Sandbox) (*nodev1.Ticket, error) {
	if c.alone() {
		return nil, nil //nolint:nilnil // No other instance can give the run up.
	}
	v := p.look()
	if v.heardAt.Before(detachedAt(ctx)) {
		return v.status.GetTicket(), nil
	}
	now, err := c.store.Sandbox(ctx, sb.ID)
	if err == nil && now.Version != sb.Version {
		err = store.ErrStale
	}
	return v.status.GetTicket(), err
}

// mayBeUp reports false only if a sandbox's node says that it lacks the run.
func (c *Control) mayBeUp(ctx context.Context, sb *sandbox.Sandbox) bool {
	p := c.knownPeer(sb.NodeID)
	if p == nil {
		return true
	}
	_, err := p.find(ctx, runOf(sb), probePatience)
	return !isMissing(err)
}

// tryElsewhere records a run on another node, in place of one that was refused.
func (c *Control) tryElsewhere(ctx context.Context, sb *sandbox.Sandbox, refused []string) (_ *sandbox.Sandbox, moved bool) {
	node, step, err := c.placeRun(ctx, sb, sb.Origin, refused...)
	if err != nil {
		return sb, false
	}
	next, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) { nextRun(next, node) }, step)
	return next, err == nil
}

func (c *Control) confirmStart(ctx context.Context, sb *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	switch {
	case sb.Phase == sandbox.Starting:
		c.note(ctx, sb, "info", "The sandbox started.")
	case sb.Origin.Reboot:
		c.note(ctx, sb, "info", "The sandbox rebooted on its saved files.")
	default:
		c.note(ctx, sb, "info", "The sandbox resumed.")
	}
	next, err := c.commit(ctx, sb, func(next *sandbox.Sandbox) {
		if sb.Suspension == "" {
			next.StartedAt = newStart(sb)
			next.Deadline = next.StartedAt.Add(sb.Deadline.Sub(sb.StartedAt))
		}
		next.Phase, next.Origin, next.Suspension = sandbox.Running, sandbox.Source{}, ""
	})
	if isStale(err) {
		c.prompt(sb.NodeID)
	}
	return next, err
}

// newStart is the present, but never the start that a route may know the sandbox by.
func newStart(sb *sandbox.Sandbox) time.Time {
	now := store.Now()
	if sb.Phase != sandbox.Starting && now.Equal(sb.StartedAt) {
		return now.Add(time.Microsecond)
	}
	return now
}

// abandonStart stops the run, because a Start that failed to answer may have worked.
// The record keeps its origin until then, which tells it from that of a frozen run.
func (c *Control) abandonStart(ctx context.Context, sb *sandbox.Sandbox, cause error) (_ *sandbox.Sandbox, err error) {
	if sb.Phase == sandbox.Starting {
		sb, err = c.begin(ctx, sb, func(next *sandbox.Sandbox) { next.Phase = sandbox.Killing }, undoCreate(sb))
	} else {
		c.note(ctx, sb, "error", "The sandbox stays paused: %v", cause)
		sb, err = c.begin(ctx, sb, func(next *sandbox.Sandbox) { next.Phase = sandbox.Stopping })
	}
	if errors.Is(err, sandbox.ErrUnavailable) {
		// The reconciler does the rest, and the cause is what the caller needs.
		err = nil
	}
	return sb, errors.Join(cause, err)
}
