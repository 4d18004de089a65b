package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	collectInterval = 5 * time.Minute
	// imageGrace is how long a build has to record an image that it stored.
	imageGrace = time.Minute
	// lossRetention is how long a lost sandbox or node is remembered.
	lossRetention = 24 * time.Hour
)

// CollectSoon asks that the states and images that nothing refers to be removed
// now, and not at the next regular time.
func (c *Control) CollectSoon() { c.collectSoon.raise() }

// releasedState has the node that is likeliest to hold a copy.
type releasedState struct{ id, node string }

// release queues the states that a record no longer refers to.
func (c *Control) release(before, after *sandbox.Sandbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := statesOf(after)
	for _, state := range statesOf(before) {
		if state != "" && !slices.Contains(kept, state) {
			c.released = append(c.released, releasedState{state, before.NodeID})
		}
	}
	// A pause has one more change to make, and answers sooner with the database to itself.
	if len(c.released) > 0 && after.Phase != sandbox.Stopping {
		c.dropSoon.raise()
	}
}

func statesOf(sb *sandbox.Sandbox) []string {
	return []string{sb.Origin.State, sb.Saved.ID, sb.Pending.ID}
}

// keepCollecting works in the background, since deleting a large state takes a while.
func (c *Control) keepCollecting() {
	ticker := time.NewTicker(collectInterval)
	defer ticker.Stop()
	c.CollectSoon()
	for {
		select {
		case <-c.dropSoon:
			c.logFailure("cannot remove a saved state", c.dropReleased(c.alive))
		case <-ticker.C:
			c.CollectSoon()
		case <-c.collectSoon:
			c.logFailure("cannot remove what is no longer used", c.collect(c.alive))
		case <-c.alive.Done():
			return
		}
	}
}

func (c *Control) dropReleased(ctx context.Context) error {
	c.mu.Lock()
	states := c.released
	c.released = nil
	c.mu.Unlock()
	var dropped []releasedState
	for _, state := range states {
		if ok, err := c.store.DropState(ctx, state.id); err != nil {
			return errors.Join(err, c.deleteStates(ctx, dropped))
		} else if ok {
			dropped = append(dropped, state)
		}
	}
	return c.deleteStates(ctx, dropped)
}

// deleteStates deletes states that have no record. One that is missed waits for
// the next collection.
func (c *Control) deleteStates(ctx context.Context, states []releasedState) error {
	if len(states) == 0 {
		return nil
	}
	fallback, err := c.AnyNode()
	if err != nil {
		return err
	}
	if err := c.store.Sync(); err != nil {
		return err
	}
	return each(states, func(state releasedState) error {
		node := append(c.reachable([]string{state.node}), fallback)[0]
		_, err := node.DeleteState(ctx, &nodev1.DeleteStateRequest{State: state.id})
		return err
	})
}

func (c *Control) collect(ctx context.Context) error {
	if len(c.allPeers()) == 0 {
		return nil
	}
	now := time.Now()
	return errors.Join(
		c.collectStates(ctx),
		c.collectImages(ctx),
		c.collectLogs(ctx),
		c.collectVolumes(ctx),
		c.store.Apply(ctx, store.ExpireRequests(now.Add(-requestRetention)), store.ExpireNodes(now.Add(-lossRetention)),
			store.ExpireBackups(now)),
	)
}

func (c *Control) collectStates(ctx context.Context) error {
	unused, err := c.store.UnusedStates(ctx)
	if err != nil {
		return err
	}
	for _, state := range unused {
		if _, err := c.store.DropState(ctx, state); err != nil {
			return err
		}
	}
	node, err := c.AnyNode()
	if err != nil {
		return err
	}
	// The node is asked first: any state that it has was recorded before that.
	list, err := node.ListStates(ctx, &nodev1.ListStatesRequest{})
	if err != nil {
		return err
	}
	recorded, err := c.store.States(ctx)
	if err != nil {
		return err
	}
	slices.Sort(recorded)
	var garbage []releasedState
	for _, state := range list.GetStates() {
		if _, found := slices.BinarySearch(recorded, state); !found {
			garbage = append(garbage, releasedState{id: state})
		}
	}
	return c.deleteStates(ctx, garbage)
}

func (c *Control) collectImages(ctx context.Context) error {
	since := timestamppb.New(time.Now().Add(-imageGrace))
	keep, err := c.store.UsedImages(ctx)
	if err != nil {
		return err
	}
	var peers []*peer
	// A silent node's guests may need anything, so then only caches are swept.
	allHeard := true
	for _, p := range c.allPeers() {
		if p.look().usable() {
			p.ask()
		}
		if v := p.look(); v.usable() {
			peers, keep = append(peers, p), append(keep, v.status.GetInUse()...)
		} else if !v.Lost() && p.client != nil {
			allHeard = false
		}
	}
	if err := c.store.Sync(); err != nil {
		return err
	}
	keep = slices.Compact(slices.Sorted(slices.Values(keep)))
	return each(peers, func(p *peer) error {
		_, err := p.client.Collect(ctx, &nodev1.CollectRequest{KeepImages: keep, KeepSince: since, CacheOnly: p != peers[0] || !allHeard})
		return err
	})
}

func (c *Control) collectLogs(ctx context.Context) error {
	losses, err := c.store.LossesBefore(ctx, time.Now().Add(-lossRetention))
	for _, loss := range losses {
		c.forget(ctx, loss.SandboxID, loss.Nodes)
		if err := c.store.Apply(ctx, store.ForgetLoss(loss.SandboxID)); err != nil {
			return err
		}
	}
	return err
}
