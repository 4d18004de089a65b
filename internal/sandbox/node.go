package sandbox

import "time"

// Node is the record of a machine that runs sandboxes.
type Node struct {
	ID string
	// Address is empty for the node in the server's own process.
	Address string
	// Draining means that an operator wants its sandboxes moved away.
	Draining bool
	// LostAt is when its runs were given up, and is zero otherwise.
	LostAt time.Time
}

// Lost reports whether the node's runs have been given up.
func (n Node) Lost() bool { return !n.LostAt.IsZero() }

// NodeState is what operators are told of a node.
type NodeState string

// The states of a node.
const (
	NodeReady    NodeState = "ready"
	NodeDraining NodeState = "draining"
	NodeSilent   NodeState = "silent"
	NodeLost     NodeState = "lost"
)

// NodeReport is a node as one control instance sees it.
type NodeReport struct {
	Node
	State NodeState
	// Sandboxes counts those that have a run there.
	Sandboxes int
	// These are bytes beyond the node's reserves, as it last reported them.
	MemoryFree, MemoryTotal, DiskFree int64
	// UnsharedVolumes names the volumes that no other node can reach.
	UnsharedVolumes []string
	// HeldSandboxes are the running ones that mount those, and so cannot move.
	HeldSandboxes []string
}

// Loss is what is remembered of a sandbox whose run vanished.
type Loss struct {
	SandboxID string
	// Nodes may hold some of its log.
	Nodes []string
	Cause string
	// Snapshot is the id under which its last saved state is kept, if it had one.
	Snapshot string
	At       time.Time
}
