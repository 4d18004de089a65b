package control

import "context"

// Instance tells this process's work in the store from that of others.
func (c *Control) Instance() string { return c.instance }

// Lives reports whether an instance, this one included, is taken to be alive.
func (c *Control) Lives(ctx context.Context, instance string) (bool, error) {
	if instance == c.instance {
		return true, nil
	}
	return c.isAlive(ctx, instance)
}
