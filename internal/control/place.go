package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	// startingMemory is what a new run is taken to need, until its node's next status.
	startingMemory = 64 << 20
	// cacheBonus is the share of free memory that having the source at hand is worth.
	cacheBonus = 0.25
	// probePatience bounds the wait for a node that is about to be trusted with a saved state.
	probePatience = 2 * time.Second
	// movePatience is how long a moving sandbox waits for another node before it
	// may go back to a draining one.
	movePatience = 20 * time.Second
)

// needs is what a run asks of a node.
type needs struct {
	source sandbox.Source
	// cpuLevel, volumeHome and volumeNode are empty if any will do.
	cpuLevel, volumeHome, volumeNode string
	// lastVolumeNode may not have let go of a volume yet.
	lastVolumeNode string
	// near is a node that has the source at hand, whatever its last status said.
	near string
	// not are nodes to pass over.
	not []string
	// lastResort allows a node that an operator is draining.
	lastResort bool
}

// needsOf works out what a start of a sandbox from a source needs.
func (c *Control) needsOf(ctx context.Context, sb *sandbox.Sandbox, source sandbox.Source) (n needs, err error) {
	n = needs{source: source, near: sb.NodeID, lastResort: sb.Moving() && time.Since(sb.PausedAt) > movePatience}
	if source.State != "" && !source.Reboot {
		if n.cpuLevel, err = c.store.NeededCPU(ctx, source.State); err != nil {
			return n, err
		}
	}
	for _, m := range sb.Mounts {
		use, err := c.store.VolumeUse(ctx, m.VolumeID, sb.ID)
		switch {
		case err != nil:
			return n, err
		case n.volumeHome != "" && use.Home != n.volumeHome:
			return n, sandbox.Errorf(sandbox.ErrInvalid, "the volumes are on different nodes, %q and %q, so no sandbox can mount both", n.volumeHome, use.Home)
		case use.Mounted && n.volumeNode != "" && use.NodeID != n.volumeNode:
			return n, sandbox.Errorf(sandbox.ErrConflict,
				"the volumes are in use on different nodes, %q and %q: pause or kill the sandboxes that mount one of them", n.volumeNode, use.NodeID)
		case use.Mounted:
			n.volumeNode = use.NodeID
		}
		n.volumeHome, n.lastVolumeNode = use.Home, use.NodeID
	}
	return n, nil
}

// needsOfCopy works out what restoring a running sandbox's memory would need.
func (c *Control) needsOfCopy(ctx context.Context, sb *sandbox.Sandbox) (needs, error) {
	n, err := c.needsOf(ctx, sb, sandbox.Source{})
	if p := c.knownPeer(sb.NodeID); p != nil {
		if levels := p.look().status.GetCpuLevels(); len(levels) > 0 {
			n.cpuLevel = levels[0]
		}
	}
	return n, err
}

func (v nodeView) isFull() bool {
	return v.status.GetMemoryFree()-v.promised < startingMemory || v.status.GetDiskFree() <= 0
}

func (v nodeView) volumeHome() string { return cmp.Or(v.status.GetVolumeStore(), v.ID) }

// objection says why a node cannot take a run. Later ones are the more telling.
func (n needs) objection(v nodeView) objection {
	switch {
	case !v.usable() || slices.Contains(n.not, v.ID):
		return isAway
	case n.volumeHome != "" && v.volumeHome() != n.volumeHome, n.volumeNode != "" && v.ID != n.volumeNode:
		return lacksVolume
	case n.cpuLevel != "" && !slices.Contains(v.status.GetCpuLevels(), n.cpuLevel):
		return lacksCPU
	case v.status.GetLeaving() || v.Draining && !n.lastResort:
		return isDraining
	default:
		return noObjection
	}
}

type objection int

const (
	isAway objection = iota
	lacksVolume
	lacksCPU
	isDraining
	noObjection
)

func (n needs) refusal(o objection) error {
	why := "none answers"
	switch o {
	case lacksVolume:
		why = "its volumes are on " + cmp.Or(n.volumeNode, n.volumeHome) + ", which does not answer"
	case lacksCPU:
		why = "its memory was saved on a CPU of the level " + n.cpuLevel + ", and no node that answers has that"
	case isDraining:
		why = "those that could are being drained"
	}
	return sandbox.Errorf(sandbox.ErrUnavailable, "no node can take the sandbox: %s", why)
}

// merit ranks the nodes that can take a run. One that seems full still ranks, last:
// it alone knows what it can free, and what to say if that is too little.
func (n needs) merit(v nodeView) float64 {
	merit := float64(v.status.GetMemoryFree()-v.promised) / float64(max(v.status.GetMemoryTotal(), startingMemory))
	switch {
	case v.Draining:
		return merit - 4
	case v.isFull():
		return merit - 2
	case v.ID == n.lastVolumeNode:
		return merit + 2
	case v.ID == n.near || v.cached[cmp.Or(n.source.State, n.source.Image)]:
		return merit + cacheBonus
	default:
		return merit
	}
}

// best finds the node for a run.
func (c *Control) best(n needs) (best *peer, _ error) {
	var highest float64
	nearest := isAway
	for _, p := range c.allPeers() {
		v := p.look()
		o := n.objection(v)
		if nearest = max(nearest, o); o != noObjection {
			continue
		}
		if merit := n.merit(v); best == nil || merit > highest {
			best, highest = p, merit
		}
	}
	if best == nil {
		return nil, n.refusal(nearest)
	}
	return best, nil
}

// place chooses the node for a run. The step belongs with the record that names it.
func (c *Control) place(n needs, sb *sandbox.Sandbox) (node string, _ store.Step, _ error) {
	p, err := c.best(n)
	if err != nil {
		return "", nil, err
	}
	_, v := p.update(func(v *nodeView) { v.promised += startingMemory })
	return p.id, store.Place(v.Node, sb), nil
}

// placeRun is place for a recorded sandbox. It makes sure of the node for one that has
// a saved state: a start that goes unanswered holds the sandbox until the node is
// back, and is lost with the node.
func (c *Control) placeRun(ctx context.Context, sb *sandbox.Sandbox, source sandbox.Source, not ...string) (string, store.Step, error) {
	n, err := c.needsOf(ctx, sb, source)
	if err != nil {
		return "", nil, err
	}
	for n.not = slices.Clone(not); ; {
		node, step, err := c.place(n, sb)
		if err != nil || c.alone() || sb.Saved.ID == "" {
			return node, step, err
		}
		if p := c.knownPeer(node); p != nil {
			if p.prepare(ctx, sb) {
				return node, step, nil
			}
			p.askSoon.raise()
		}
		n.not = append(n.not, node)
	}
}

// prepare does the slow part of a resume while the sandbox can still go elsewhere,
// and reports whether the node answers. Start meets any other fault again.
func (p *peer) prepare(ctx context.Context, sb *sandbox.Sandbox) bool {
	answers := func() bool {
		_, err := p.find(ctx, runOf(sb), probePatience)
		return err == nil || isMissing(err)
	}
	if !answers() {
		return false
	}
	// While a moving sandbox is at rest, every instance would have some node fetch it.
	if sb.Moving() {
		return true
	}
	_, err := p.client.Fetch(ctx, &nodev1.FetchRequest{State: sb.Saved.ID})
	return err == nil || answers()
}

// maxFormerNodes bounds how far back a sandbox's log is looked for.
const maxFormerNodes = 8

// nextRun makes a record name a new run, on the given node.
func nextRun(sb *sandbox.Sandbox, node string) {
	former := slices.DeleteFunc(sb.Nodes(), func(id string) bool { return id == node })
	sb.FormerNodes = former[max(0, len(former)-maxFormerNodes):]
	sb.NodeID = node
	sb.Run++
}

var errNoNode = sandbox.Errorf(sandbox.ErrUnavailable, "no node answers")

// AnyNode gives the way to the node that has the most room.
func (c *Control) AnyNode() (Node, error) {
	p, err := c.best(needs{lastResort: true})
	if err != nil {
		return nil, errNoNode
	}
	return p.client, nil
}

// Warm returns once a create from the build would be quick. Unless lasting, it
// stays so only while creates come.
func (c *Control) Warm(ctx context.Context, build *sandbox.Build, lasting bool) error {
	n, err := c.needsOf(ctx, &sandbox.Sandbox{}, build.Source)
	if err != nil {
		return err
	}
	n.lastResort = true
	p, err := c.best(n)
	if err != nil {
		return err
	}
	_, err = p.client.Warm(ctx, &nodev1.WarmRequest{Source: sourceOf(build.Source, build.Resources), Once: !lasting})
	return nodeError("the template could not be started", err)
}
