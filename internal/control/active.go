package control

import (
	"time"

	"hutch/internal/sandbox"
)

// activeSandbox is what is kept in memory of a sandbox that is not Paused. It
// changes under the sandbox's lock and Control.mu.
type activeSandbox struct {
	record *sandbox.Sandbox
	// route is nil unless users see the sandbox as running.
	route *Route
	// expiry fires at the deadline. If that comes to nothing, the reconciler tries again.
	expiry *time.Timer
	// nextPause is the earliest time for another pause of Hutch's own.
	nextPause time.Time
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
	if a == nil {
		a = &activeSandbox{}
		c.active[sb.ID] = a
	} else if a.record.Version == sb.Version {
		return
	}
	a.record = sb

	running := sb.State() == sandbox.StateRunning
	if a.route != nil && (!running || a.route.Sandbox().Run != sb.Run) {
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
		a.expiry = time.AfterFunc(time.Until(sb.Deadline), func() { c.attend(c.alive, sb.ID, c.expire) })
	}
}

func (c *Control) withdraw(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a := c.active[id]; a != nil {
		a.end()
		delete(c.active, id)
	}
}

func (c *Control) withdrawAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.active {
		a.end()
	}
	clear(c.active)
}

func (a *activeSandbox) end() {
	if a.route != nil {
		a.route.end()
	}
	if a.expiry != nil {
		a.expiry.Stop()
	}
}

// publishedVersions gives the version of each record that is in memory.
func (c *Control) publishedVersions() map[string]int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	versions := make(map[string]int64, len(c.active))
	for id, a := range c.active {
		versions[id] = a.record.Version
	}
	return versions
}

func (c *Control) mayTryPause(id string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	a := c.active[id]
	return a == nil || !time.Now().Before(a.nextPause)
}

func (c *Control) putOffPause(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a := c.active[id]; a != nil {
		a.nextPause = time.Now().Add(pauseRetryDelay)
	}
}
