package node

import (
	"fmt"

	"hutch/internal/blob"
)

// maxBlanks is enough for a resume or a fork now and then, whose guests no pool has.
const maxBlanks = 2

// blankGuest gives a guest whose process runs the given build and waits to be
// started. One that was made ahead saves a third of a restore.
func (n *Node) blankGuest(runtime string) (*guest, error) {
	defer n.pools.wakeFiller()
	if runtime == n.runtime {
		if g := n.takeLive(&n.pools.blanks); g != nil {
			return g, nil
		}
	}
	return n.spawn(runtime)
}

func (n *Node) spawn(runtime string) (_ *guest, err error) {
	build, err := n.blobs.Path(blob.Runtimes, runtime)
	if err != nil {
		return nil, fmt.Errorf("engine build %s: %w", runtime, err)
	}
	g := &guest{unpin: func() {}}
	if g.Guest, err = n.engine.NewGuest(n.outputOf(g)); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.discard(g)
		}
	}()
	if g.link, err = n.network.Acquire(); err != nil {
		return nil, fmt.Errorf("making the guest's link: %w", err)
	}
	g.agent = newAgentClient(g.dial)
	return g, g.Spawn(build, g.link.InNamespace)
}

func (n *Node) fillBlanks() {
	short := func() bool { return n.alive.Err() == nil && len(n.pools.blanks) < min(maxBlanks, n.config.PoolSize) }
	for {
		n.pools.mu.Lock()
		wanted := short()
		n.pools.mu.Unlock()
		if !wanted || n.checkRoom(room{memory: n.config.MemoryReserve}) != nil {
			return
		}
		g, err := n.spawn(n.runtime)
		if err != nil {
			return // A start reports the same fault.
		}
		n.pools.mu.Lock()
		if short() {
			n.pools.blanks = append(n.pools.blanks, g)
		} else {
			n.discard(g)
		}
		n.pools.mu.Unlock()
	}
}
