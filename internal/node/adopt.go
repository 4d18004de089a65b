package node

import (
	"os"

	"hutch/internal/blob"
)

// adoptLeftovers takes over the runs of an earlier process, and throws away its
// other guests.
func (n *Node) adoptLeftovers() error {
	ids, err := n.engine.Leftovers()
	if err != nil {
		return err
	}
	for _, id := range ids {
		g := &guest{}
		g.Guest = n.engine.Adopt(id, n.outputOf(g))
		c, err := g.readClaim()
		if err != nil {
			g.unpin = n.pins.hold(blob.Base{})
			n.discard(g)
			continue
		}
		g.base, g.unpin = c.Base, n.pins.hold(c.Base)
		g.owner.Store(&c.Sandbox)
		if cause := n.adopt(g, c); cause != "" {
			n.reportLoss(c.Sandbox, cause)
			n.discardClaimed(g)
		}
	}
	// Their links are swept next, and must not be in use by then.
	n.work.Wait()
	n.network.Sweep()
	for _, r := range n.allRuns() {
		n.watch(r)
	}
	return nil
}

// adopt makes a run of a claimed guest, or says why the run is lost.
func (n *Node) adopt(g *guest, c claim) (cause string) {
	if !g.Alive() {
		return g.Cause() + " (while the server was down; a restart of the host does this)"
	}
	var err error
	if g.link, err = n.network.Adopt(c.Link); err != nil {
		return "its network link is gone: " + err.Error()
	}
	g.agent, g.connects = newAgentClient(g.dial), c.Connects
	if !c.Connects {
		// It is older than the idle class too.
		g.RankAsBusy()
	}
	if kept, err := blob.ReadState(g.file(packsDir)); err == nil {
		g.packNames.Store(new(kept.Packs()))
	}
	r := newRun(c.Sandbox, c.Run)
	r.guest = g
	_, err = os.Stat(g.file(frozenFile))
	r.frozen.Store(err == nil)
	r.needsPolicy.Store(true)
	close(r.started)
	n.runs[r.id] = r
	return ""
}
