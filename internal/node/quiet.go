package node

import (
	"context"
	"net"
	"time"

	"golang.org/x/sys/unix"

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
	c.mu.Lock()
	defer c.mu.Unlock()
	quiet := quietTime
	for conn, port := range c.open {
		if port == agentPort {
			quiet = min(quiet, sinceLastSent(conn))
		}
	}
	return quiet
}

// sinceLastSent asks the kernel, so that no write pays for it.
func sinceLastSent(conn *net.TCPConn) time.Duration {
	since := quietTime
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // One that is closed is quiet.
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				since = time.Duration(info.Last_data_sent) * time.Millisecond
			}
		})
	}
	return since
}
