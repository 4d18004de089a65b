package control

import (
	"context"

	"hutch/internal/sandbox"
)

type sandboxLock struct {
	held chan struct{}
	// users counts the holder and the waiters. Control.mu guards it.
	users int
}

// lock waits for this instance's other work on a sandbox. Close waits for the holder.
func (c *Control) lock(ctx context.Context, id string) (unlock func(), err error) {
	c.mu.Lock()
	if c.alive.Err() != nil {
		c.mu.Unlock()
		return nil, errClosing
	}
	l := c.locks[id]
	if l == nil {
		l = &sandboxLock{held: make(chan struct{}, 1)}
		c.locks[id] = l
	}
	l.users++
	c.work.Add(1)
	c.mu.Unlock()

	leave := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.users--; l.users == 0 {
			delete(c.locks, id)
		}
		c.work.Done()
	}
	select {
	case l.held <- struct{}{}:
		return func() { <-l.held; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, stillBusy(id)
	}
}

func stillBusy(id string) error {
	return sandbox.Errorf(sandbox.ErrConflict, "sandbox %q is still being paused, resumed or copied", id)
}

func (c *Control) isLocked(id string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.locks[id] != nil
}
