package control

import (
	"time"

	"hutch/internal/sandbox"
)

// othersTurn is the head start that the instance which set a deadline gets to act on it.
const othersTurn = time.Second

// activeSandbox is what is kept in memory of a sandbox that is not Paused. It
// changes under the sandbox's lock and Control.mu.
type activeSandbox struct {
	record *sandbox.Sandbox
	// route is nil unless users see the sandbox as running.
	route *Route
	// expiry fires at the deadline. If that comes to nothing, the reconciler tries again.
	expiry *time.Timer
	// putOffUntil is the earliest time for another pause or wake of Hutch's own.
	putOffUntil time.Time
}

// publish brings the memory into line with a record.
func (c *Control) publish(sb *sandbox.Sandbox) {
	if sb.Phase == sandbox.Paused {
		c.withdraw(sb.ID)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.active[sb.ID]
	switch {
	case a == nil:
		a = &activeSandbox{}
		c.active[sb.ID] = a
	case a.record.Version == sb.Version:
		return
	default:
		delete(c.activeOn[a.record.NodeID], sb.ID)
	}
	a.record = sb
	if c.activeOn[sb.NodeID] == nil {
		c.activeOn[sb.NodeID] = map[string]*activeSandbox{}
	}
	c.activeOn[sb.NodeID][sb.ID] = a

	// Another instance may have paused and resumed it unseen, which moves its start.
	running := sb.State() == sandbox.StateRunning
	if a.route != nil && (!running || !a.route.Sandbox().StartedAt.Equal(sb.StartedAt)) {
		a.route.end()
		a.route = nil
	}
	if running {
		if a.route == nil {
			a.route = newRoute(c)
		}
		a.route.record.Store(sb)
	}

	if a.expiry != nil {
		a.expiry.Stop()
	}
	if sb.Phase.Settled() {
		wait := time.Until(sb.Deadline)
		if c.seemsAlive(sb.Owner) {
			wait += othersTurn
		}
		a.expiry = time.AfterFunc(wait, func() {
			if sleepUntil(c.alive, c.opened) {
				c.doDuty(sb.ID, 0)
			}
		})
	}
}

func (c *Control) withdraw(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a := c.active[id]; a != nil {
		a.end()
		delete(c.active, id)
		delete(c.activeOn[a.record.NodeID], id)
	}
}

func (c *Control) withdrawAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.active {
		a.end()
	}
	clear(c.active)
	clear(c.activeOn)
}

func (a *activeSandbox) end() {
	if a.route != nil {
		a.route.end()
	}
	if a.expiry != nil {
		a.expiry.Stop()
	}
}

// published gives a copy of what is in memory of a sandbox, or the zero value.
func (c *Control) published(id string) activeSandbox {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if a := c.active[id]; a != nil {
		return *a
	}
	return activeSandbox{}
}

// publishedOn gives the records of a node's sandboxes that are in memory.
func (c *Control) publishedOn(node string) map[string]*sandbox.Sandbox {
	c.mu.RLock()
	defer c.mu.RUnlock()
	records := make(map[string]*sandbox.Sandbox, len(c.activeOn[node]))
	for id, a := range c.activeOn[node] {
		records[id] = a.record
	}
	return records
}

func (c *Control) putOff(id string, delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a := c.active[id]; a != nil {
		a.putOffUntil = time.Now().Add(delay)
	}
}
