package node

import (
	"context"
	"time"

	"hutch/internal/clock"
)

const (
	// quietTime without a byte to the agent is taken for the end of all uploads and calls.
	quietTime = time.Second
	// quietPatience bounds the wait for that, during which new requests are held.
	quietPatience = 10 * time.Second
)

// awaitQuiet waits for the requests that a move would break. Output and downloads
// need no wait, since the gateway takes those up again by offset.
func (c *connections) awaitQuiet(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, quietPatience)
	defer cancel()
	for quiet := c.quietFor(); quiet < quietTime; quiet = c.quietFor() {
		if clock.Sleep(ctx, quietTime-quiet) != nil {
			return
		}
	}
}

func (c *connections) quietFor() time.Duration {
	if last := c.lastSent.Load(); last != nil {
		return time.Since(*last)
	}
	return quietTime
}
