package control

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"hutch/internal/clock"
	"hutch/internal/sandbox"
)

// LocalNode is the id of Config.Node.
const LocalNode = "local"

var nodeID = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}$`)

// Join records a node, or its new address, for all instances. It may be repeated.
func (c *Control) Join(ctx context.Context, id, address string) error {
	switch {
	case c.alone():
		return sandbox.Errorf(sandbox.ErrInvalid, "this server runs its own sandboxes, and no node can join it")
	case !nodeID.MatchString(id) || id == LocalNode:
		return sandbox.Errorf(sandbox.ErrInvalid, "%.300q cannot name a node: use a lower-case host name other than %q", id, LocalNode)
	case address == "":
		return sandbox.Errorf(sandbox.ErrInvalid, "node %q needs an address", id)
	}
	known := c.knownPeer(id)
	isNew := known == nil || known.address != address
	if isNew {
		if err := c.checkVacant(ctx, id, address); err != nil {
			return err
		}
	}
	if err := c.store.AddNode(ctx, id, address); err != nil {
		return err
	}
	p, err := c.peer(ctx, id, isNew)
	if err == nil {
		p.askSoon.raise()
	}
	return err
}

// checkVacant keeps a second machine from taking a node's name, since its empty list
// of runs would lose all that node's sandboxes.
func (c *Control) checkVacant(ctx context.Context, id, address string) error {
	p, err := c.peer(ctx, id, true)
	if errors.Is(err, sandbox.ErrNotFound) || err == nil && p.address == address {
		return nil
	}
	if err != nil {
		return err
	}
	if p.ask(); p.look().answers() {
		return sandbox.Errorf(sandbox.ErrConflict, "node %q still answers at %s: give each machine a name of its own", id, p.address)
	}
	return nil
}

// Nodes reports every node, by id.
func (c *Control) Nodes(ctx context.Context) ([]sandbox.NodeReport, error) {
	if err := c.loadNodes(ctx); err != nil {
		return nil, err
	}
	runs, err := c.store.RunsByNode(ctx)
	if err != nil {
		return nil, err
	}
	unshared, err := c.store.VolumeNamesByHome(ctx)
	if err != nil {
		return nil, err
	}
	mounting, err := c.store.MountingByHome(ctx)
	if err != nil {
		return nil, err
	}
	homes := map[string]bool{}
	for _, p := range c.allPeers() {
		home := p.look().volumeHome()
		if homes[home] {
			delete(unshared, home)
			delete(mounting, home)
		}
		homes[home] = true
	}
	var reports []sandbox.NodeReport
	for _, p := range c.allPeers() {
		v := p.look()
		reports = append(reports, sandbox.NodeReport{
			Node: v.Node, State: v.state(), Sandboxes: runs[p.id],
			UnsharedVolumes: unshared[v.volumeHome()], HeldSandboxes: mounting[v.volumeHome()],
			MemoryFree: v.status.GetMemoryFree(), MemoryTotal: v.status.GetMemoryTotal(), DiskFree: v.status.GetDiskFree(),
		})
	}
	return reports, nil
}

// SetDraining starts or ends the drain of a node. A draining node gets no new
// sandboxes, and its running ones move to whichever other nodes can take them.
func (c *Control) SetDraining(ctx context.Context, id string, draining bool) error {
	if err := c.store.SetDraining(ctx, id, draining); err != nil {
		return err
	}
	return c.loadNodes(ctx)
}

// AwaitLeavers returns once no node that is about to stop has a sandbox left, or ctx
// ends. An instance calls it before Close, in case all the others are stopping too.
func (c *Control) AwaitLeavers(ctx context.Context) {
	var asking sync.WaitGroup
	for _, p := range c.allPeers() {
		if p.look().usable() {
			asking.Go(p.ask)
		}
	}
	asking.Wait()
	for {
		leavers := slices.DeleteFunc(slices.Clone(c.allPeers()), func(p *peer) bool {
			v := p.look()
			return !v.usable() || !v.status.GetLeaving()
		})
		if len(leavers) == 0 {
			return
		}
		// Without the store nothing can be saved.
		runs, err := c.store.RunsByNode(ctx)
		if err != nil || !slices.ContainsFunc(leavers, func(p *peer) bool { return runs[p.id] > 0 }) || clock.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

// DeclareLost gives up a silent node's runs now, on the word of an operator that
// the machine is off.
func (c *Control) DeclareLost(ctx context.Context, id string) error {
	p, err := c.peer(ctx, id, false)
	if err != nil {
		return err
	}
	if p.ask(); p.look().answers() {
		return sandbox.Errorf(sandbox.ErrConflict, "node %q answers, so it is not lost: drain it instead", id)
	}
	if err := c.store.LoseNode(ctx, id); err != nil {
		return err
	}
	return c.loadNodes(ctx)
}

// loadNodes brings the peers into line with the records.
func (c *Control) loadNodes(ctx context.Context) error {
	if err := c.loading.Acquire(ctx, 1); err != nil {
		return sandbox.Errorf(sandbox.ErrUnavailable, "the nodes could not be read: %w", err)
	}
	defer c.loading.Release(1)
	nodes, err := c.store.Nodes(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alive.Err() != nil {
		return errClosing
	}
	former := c.peers
	c.peers = make(map[string]*peer, len(nodes))
	for _, node := range nodes {
		p := former[node.ID]
		if p != nil && p.address == node.Address {
			delete(former, node.ID)
			p.update(func(v *nodeView) { v.Node = node })
		} else {
			p = c.newPeer(node)
			c.work.Go(p.keepAsking)
			c.work.Go(func() { c.keepInOrder(p) })
		}
		c.peers[node.ID] = p
	}
	for _, p := range former {
		p.close()
	}
	c.peersByID = slices.SortedFunc(maps.Values(c.peers), func(a, b *peer) int { return strings.Compare(a.id, b.id) })
	return nil
}

func (c *Control) knownPeer(id string) *peer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.peers[id]
}

// allPeers gives a slice that nobody changes.
func (c *Control) allPeers() []*peer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.peersByID
}

// peer finds a node, even one that another instance has only just recorded.
func (c *Control) peer(ctx context.Context, id string, reload bool) (*peer, error) {
	if reload || c.knownPeer(id) == nil {
		if err := c.loadNodes(ctx); err != nil {
			return nil, err
		}
	}
	p := c.knownPeer(id)
	if p == nil {
		return nil, sandbox.Errorf(sandbox.ErrNotFound, "node %q was not found", id)
	}
	<-p.asked
	return p, nil
}

// Reach gives the way to a node, or sandbox.ErrUnavailable if that does not answer.
func (c *Control) Reach(ctx context.Context, id string) (Node, error) {
	p, err := c.usablePeer(ctx, id)
	if err != nil {
		return nil, err
	}
	return p.client, nil
}

func (c *Control) usablePeer(ctx context.Context, id string) (*peer, error) {
	p, err := c.peer(ctx, id, false)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.ErrUnavailable, "%s", err.Error())
	}
	if !p.look().usable() {
		return nil, sandbox.Errorf(sandbox.ErrUnavailable, "node %q does not answer", id)
	}
	return p, nil
}

// reachable gives the ways to those of some nodes that answer.
func (c *Control) reachable(ids []string) (nodes []Node) {
	for _, id := range ids {
		if p := c.knownPeer(id); p != nil && p.look().usable() {
			nodes = append(nodes, p.client)
		}
	}
	return nodes
}

// prompt has a node's sandboxes looked at now.
func (c *Control) prompt(node string) {
	if p := c.knownPeer(node); p != nil {
		p.askSoon.raise()
		p.reconcileSoon.raise()
	}
}
