package control

import (
	"context"
	"errors"
	"time"

	"hutch/internal/sandbox"
)

// retryDelay is how long Hutch waits after a pause or a wake of its own has failed.
const retryDelay = 30 * time.Second

// A duty is what Hutch must do to a settled sandbox, though no caller asks.
type duty int

const (
	noDuty duty = iota
	killAtDeadline
	pauseAtDeadline
	pauseForPressure
	moveAway
	bringBack
)

// dutyTo takes the number of a run that its node wants paused, or zero.
func (c *Control) dutyTo(sb *sandbox.Sandbox, pressed int64) duty {
	d := noDuty
	switch running := sb.Phase == sandbox.Running; {
	case !running && sb.Phase != sandbox.Suspended:
	case isOverdue(sb) && !sb.Lifecycle.AutoPause:
		return killAtDeadline
	case isOverdue(sb):
		d = pauseAtDeadline
	case sb.Hidden:
	case running && c.isEmptying(sb.NodeID):
		d = moveAway
	case running && sb.Run == pressed:
		d = pauseForPressure
	case !running && sb.Suspension != sandbox.ForPressure:
		d = bringBack
	}
	if d != noDuty && time.Now().Before(c.published(sb.ID).putOffUntil) {
		return noDuty
	}
	return d
}

func isOverdue(sb *sandbox.Sandbox) bool {
	return !sb.Deadline.IsZero() && !time.Now().Before(sb.Deadline)
}

func (c *Control) isEmptying(node string) bool {
	p := c.knownPeer(node)
	return p != nil && p.look().emptying()
}

// doDuty does what is due to a sandbox. It waits for its turn before it takes the
// sandbox's lock, so that no request queues behind other sandboxes' pauses.
func (c *Control) doDuty(id string, pressed int64) {
	sb := c.published(id).record
	if sb == nil {
		return
	}
	d := c.dutyTo(sb, pressed)
	p := c.knownPeer(sb.NodeID)
	if d == noDuty || p == nil || sb.Phase == sandbox.Running && !p.look().usable() {
		return
	}
	queue := p.saving
	if d == killAtDeadline {
		queue = p.tending
	}
	if queue.Acquire(c.alive, 1) != nil {
		return
	}
	defer queue.Release(1)
	err := c.attempt(c.alive, everything, id, func(ctx context.Context, sb *sandbox.Sandbox) error {
		return c.carryOut(ctx, c.dutyTo(sb, pressed), sb)
	})
	c.logUntended(id, err)
}

func (c *Control) carryOut(ctx context.Context, d duty, sb *sandbox.Sandbox) (err error) {
	switch d {
	case killAtDeadline:
		return c.kill(ctx, sb)
	case pauseAtDeadline:
		if _, err = c.pause(ctx, sb, !sb.Lifecycle.FilesOnly, ""); err == nil {
			c.note(ctx, sb, "info", "The sandbox was paused at its timeout.")
		}
	case pauseForPressure:
		if _, err = c.pause(ctx, sb, true, sandbox.ForPressure); err == nil {
			c.note(ctx, sb, "warn", "The host is short of room, so the sandbox was paused. The next request wakes it.")
		}
	case moveAway:
		err = c.move(ctx, sb)
	case bringBack:
		err = c.bringBack(ctx, sb)
	}
	if err != nil && !isStale(err) {
		delay := retryDelay
		if now := c.published(sb.ID).record; now != nil && now.Moving() {
			delay = time.Second // Requests are being held.
		}
		c.putOff(sb.ID, delay)
	}
	return err
}

// move takes a running sandbox off its node, with its memory. If no other node can
// take it, it runs on where it is, unless that node is about to stop.
func (c *Control) move(ctx context.Context, sb *sandbox.Sandbox) error {
	n, err := c.needsOfCopy(ctx, sb)
	if err != nil {
		return err
	}
	// The sandboxes that share its volumes move too, and all wait for the last.
	n.volumeNode = ""
	if to, err := c.best(n); err != nil || to.look().isFull() {
		if p := c.knownPeer(sb.NodeID); p == nil || !p.look().status.GetLeaving() {
			return nil
		}
	}
	c.note(ctx, sb, "info", "The sandbox is being moved, because its node is being drained.")
	if sb, err = c.pause(ctx, sb, true, sandbox.ForMove); err != nil {
		return err
	}
	if len(sb.Mounts) > 0 {
		defer c.prompt(sb.NodeID)
	}
	return c.bringBack(ctx, sb)
}

// bringBack wakes a suspended sandbox, as soon as some node could take it.
func (c *Control) bringBack(ctx context.Context, sb *sandbox.Sandbox) error {
	n, err := c.needsOf(ctx, sb, sandbox.Source{State: sb.Saved.ID})
	if err != nil {
		return err
	}
	if _, err := c.best(n); err != nil {
		return nil //nolint:nilerr // Every round looks again, at no cost to the sandbox.
	}
	sb, err = c.awake(ctx, sb)
	if err == nil && c.isEmptying(sb.NodeID) {
		// The others refused it, and they get time to make room.
		c.putOff(sb.ID, retryDelay)
	}
	if errors.Is(err, sandbox.ErrDamaged) && sb != nil && sb.Phase == sandbox.Suspended {
		// No retry will help, so its user gets to see it as paused.
		_, pauseErr := c.commit(ctx, sb, markPaused)
		return errors.Join(err, pauseErr)
	}
	return err
}
