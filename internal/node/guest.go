package node

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"hutch/internal/blob"
	"hutch/internal/engine"
	"hutch/internal/engine/order"
	"hutch/internal/gen/nodev1"
	"hutch/internal/network"
)

// guest is a gVisor sandbox with its link, claimed or not.
type guest struct {
	*engine.Guest
	base  blob.Base
	link  *network.Link
	agent *agentClient
	unpin func()
	// connects is false for a build whose agent is reached only over the link.
	connects bool
	// owner is the id of the sandbox that the guest has become, if any.
	owner atomic.Pointer[string]
	// packNames are those of its last state that the next may share in the bucket.
	packNames atomic.Pointer[[]string]
	// destroyed is set once the host has its memory back.
	destroyed atomic.Bool
}

// origin is what a guest starts from.
type origin struct {
	blob.Base
	// state is nil for the image alone.
	state *blob.State
	// memory says to restore the state's memory rather than boot on its files.
	memory bool
}

func savedOrigin(state *blob.State, source *nodev1.Source) origin {
	return origin{Base: state.Base, state: state, memory: state.Memory && !source.GetReboot()}
}

// originOf reads what a source refers to, and brings it here.
func (n *Node) originOf(ctx context.Context, source *nodev1.Source) (origin, error) {
	from := origin{Image: source.GetImage(), Runtime: n.runtime}
	if source.GetState() != "" {
		state, err := n.blobs.FetchState(ctx, source.GetState())
		if err != nil {
			return origin{}, fmt.Errorf("saved state %s: %w", source.GetState(), err)
		}
		from = savedOrigin(state, source)
	}
	if resources := source.GetResources(); resources.GetMemoryMib() > 0 && !from.memory {
		from.CPUs, from.MemoryMiB, from.DiskMiB = resources.GetCpus(), resources.GetMemoryMib(), resources.GetDiskMib()
	}
	if !from.memory {
		from.CPULevel = n.cpuLevel
	}
	return from, n.fetch(ctx, from.Base, source.GetState())
}

// launch makes a guest and returns when its agent answers. The volumes are
// there before it starts, because a restored guest may hold files on them.
func (n *Node) launch(ctx context.Context, from origin, volumes []*nodev1.VolumeMount) (_ *guest, err error) {
	admitted, err := n.admit(from)
	if err != nil {
		return nil, err
	}
	defer admitted()

	unpin := n.pins.hold(from.Base)
	defer unpin()
	plan, err := n.plan(from)
	if err != nil {
		return nil, err
	}
	endTurn, err := n.turns.take(ctx)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	g, err := n.blankGuest(from.Runtime)
	if err != nil {
		return nil, err
	}
	g.base, g.unpin = from.Base, n.pins.hold(from.Base)
	defer func() {
		if err != nil {
			n.discard(g)
		}
	}()
	plan.Shared = n.volumes.Shelf(g.ID)
	if err := os.MkdirAll(plan.Shared, 0o755); err != nil {
		return nil, err
	}
	if err := n.attachVolumes(g, volumes); err != nil {
		return nil, err
	}
	if from.state != nil {
		g.keepPacks(from.state)
	}
	plug, err := g.link.Plug()
	if err != nil {
		return nil, fmt.Errorf("opening the guest's link: %w", err)
	}
	defer plug.Socket.Close()
	plan.Socket, plan.Link = plug.Socket, order.Link(plug.Addresses)
	if g.connects, err = g.Start(ctx, plan); err != nil {
		return nil, err
	}
	if err := g.awaitAgent(ctx); err != nil {
		return nil, err
	}
	n.holdWhileLoading(g, from)
	return g, nil
}

// plan finds the blobs of an origin, and checks the state among them.
func (n *Node) plan(from origin) (plan engine.Plan, err error) {
	if plan.Image, err = n.blobs.Path(blob.Images, from.Image); err != nil {
		return plan, fmt.Errorf("image %s: %w", from.Image, err)
	}
	plan.Limits = order.Limits{
		CPUs: int(from.CPUs), MemoryBytes: int64(from.MemoryMiB) << 20, DiskBytes: int64(from.DiskMiB) << 20, Tasks: n.config.MaxTasks,
	}
	plan.CPU = n.cpuLevels.CPU(from.CPULevel)
	if from.state == nil {
		return plan, nil
	}
	plan.State, plan.Memory = from.state.Dir, from.memory
	return plan, from.state.Verify()
}

// destroy waits for a killed guest and takes back all that it had.
func (n *Node) destroy(g *guest) error {
	if g.agent != nil {
		g.agent.disconnect()
	}
	if err := n.volumes.RemoveShelf(g.ID); err != nil {
		return err
	}
	if err := g.Destroy(); err != nil {
		return err
	}
	g.destroyed.Store(true)
	if g.link != nil {
		g.link.Release()
	}
	g.unpin()
	return nil
}

// Files of the node's own in a guest's directory. None is synced: a guest
// does not outlive the host's page cache.
const (
	// claimFile holds the claim of a guest that has become a run.
	claimFile = "claim.json"
	// frozenFile is there while the guest may be frozen.
	frozenFile = "frozen"
)

// claim is what the next process needs in order to adopt a run.
type claim struct {
	Sandbox  string    `json:"sandbox"`
	Run      int64     `json:"run"`
	Link     string    `json:"link"`
	Base     blob.Base `json:"base"`
	Connects bool      `json:"connects,omitempty"`
}

func (g *guest) file(name string) string { return filepath.Join(g.Dir, name) }

func (g *guest) writeClaim(r *run) error {
	text, err := json.Marshal(claim{Sandbox: r.id, Run: r.number, Link: g.link.Name(), Base: g.base, Connects: g.connects})
	if err != nil {
		return err
	}
	return os.WriteFile(g.file(claimFile), text, 0o600)
}

func (g *guest) readClaim() (c claim, err error) {
	text, err := os.ReadFile(g.file(claimFile))
	if err != nil {
		return c, err
	}
	return c, json.Unmarshal(text, &c)
}
