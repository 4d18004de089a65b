package node

import (
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

// ticketLife is how late a Start may be, and so how long a Stop must be remembered.
const ticketLife = time.Minute

var errLate = failure(connect.CodeAborted, "the start was sent too long ago, or before the node restarted")

func (n *Node) ticket() *nodev1.Ticket {
	return &nodev1.Ticket{Process: n.opened.UnixNano(), UptimeMs: time.Since(n.opened).Milliseconds()}
}

func (n *Node) hasRunOut(t *nodev1.Ticket) bool {
	now := n.ticket()
	return t != nil && (t.GetProcess() != now.GetProcess() || now.GetUptimeMs()-t.GetUptimeMs() >= ticketLife.Milliseconds())
}

// forgetStops waits until the tickets from before them have run out.
func (n *Node) forgetStops(id string) {
	time.AfterFunc(ticketLife, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.stopped, id)
	})
}
