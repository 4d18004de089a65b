package lobby

import (
	"net/http"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A body trickles once trickleBursts in a row have each been under smallBurst.
	trickleBursts, smallBurst = 128, 64 << 10
	gatherTime                = time.Millisecond
)

// Gather lets a request's body pile up between reads while it trickles in, until stop.
// Node writes each line of a form by itself, and pays for waking the server every time.
func Gather(r *http.Request) (stop func()) {
	c, ok := r.Context().Value(connKey{}).(*conn)
	if !ok || r.ProtoMajor != 1 {
		return func() {}
	}
	c.gathering.Store(new(bursts))
	return func() { c.gathering.Store(nil) }
}

// Read lies beneath every buffer, so it never waits while bytes are at hand.
func (c *conn) Read(p []byte) (int, error) {
	seen := c.gathering.Load()
	if seen == nil {
		return c.TCPConn.Read(p)
	}
	if seen.worthWaiting() {
		// Or each packet would still wake Go's poller.
		c.setOption(unix.SOL_SOCKET, unix.SO_RCVLOWAT, 2*smallBurst)
		time.Sleep(gatherTime)
		c.setOption(unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
	}
	n, err := c.TCPConn.Read(p)
	seen.note(n, n < len(p))
	return n, err
}

// A burst is what comes between two times that a socket is found empty.
type bursts struct {
	current, smallInARow int
}

func (b *bursts) note(size int, emptied bool) {
	if b.current += size; b.current >= smallBurst {
		b.smallInARow = 0
	} else if emptied {
		b.smallInARow++
	}
	if emptied {
		b.current = 0
	}
}

func (b *bursts) worthWaiting() bool { return b.current == 0 && b.smallInARow >= trickleBursts }
