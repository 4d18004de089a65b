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
	// lossRetention is how long the log of a lost sandbox can be read.
	lossRetention = 24 * time.Hour
)

// CollectSoon asks that the states and images that nothing refers to be removed
// now, and not at the next regular time.
func (c *Control) CollectSoon() { c.collectSoon.raise() }

// release queues the states that a record no longer refers to.
func (c *Control) release(before, after *sandbox.Sandbox) {
	kept := statesOf(after)
	for _, state := range statesOf(before) {
		if state != "" && !slices.Contains(kept, state) {
			c.mu.Lock()
			c.released = append(c.released, state)
			c.mu.Unlock()
			c.dropSoon.raise()
		}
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
	dropped, err := c.dropUnused(ctx, states)
	return errors.Join(err, c.deleteStates(ctx, dropped))
}

// dropUnused removes the records of those states that nothing refers to.
func (c *Control) dropUnused(ctx context.Context, states []string) (dropped []string, _ error) {
	for _, state := range states {
		ok, err := c.store.DropState(ctx, state)
		if err != nil {
			return dropped, err
		}
		if ok {
			dropped = append(dropped, state)
		}
	}
	return dropped, nil
}

// deleteStates deletes states that have no record.
func (c *Control) deleteStates(ctx context.Context, states []string) error {
	if len(states) == 0 {
		return nil
	}
	if err := c.store.Sync(); err != nil {
		return err
	}
	var errs []error
	for _, state := range states {
		_, err := c.node.DeleteState(ctx, &nodev1.DeleteStateRequest{State: state})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *Control) collect(ctx context.Context) error {
	return errors.Join(
		c.collectStates(ctx),
		c.collectImages(ctx),
		c.collectLogs(ctx),
		c.collectVolumes(ctx),
		c.store.Apply(ctx, store.ExpireRequests(time.Now().Add(-requestRetention))),
	)
}

func (c *Control) collectStates(ctx context.Context) error {
	unused, err := c.store.UnusedStates(ctx, c.nodeID)
	if err != nil {
		return err
	}
	if _, err := c.dropUnused(ctx, unused); err != nil {
		return err
	}
	// The node is asked first: any state that it has was recorded before that.
	list, err := c.node.ListStates(ctx, &nodev1.ListStatesRequest{})
	if err != nil {
		return err
	}
	recorded, err := c.store.States(ctx, c.nodeID)
	if err != nil {
		return err
	}
	slices.Sort(recorded)
	return c.deleteStates(ctx, slices.DeleteFunc(list.GetStates(), func(state string) bool {
		_, found := slices.BinarySearch(recorded, state)
		return found
	}))
}

func (c *Control) collectImages(ctx context.Context) error {
	since := time.Now().Add(-imageGrace)
	used, err := c.store.UsedImages(ctx)
	if err != nil {
		return err
	}
	if err := c.store.Sync(); err != nil {
		return err
	}
	_, err = c.node.Collect(ctx, &nodev1.CollectRequest{KeepImages: used, KeepSince: timestamppb.New(since)})
	return err
}

func (c *Control) collectLogs(ctx context.Context) error {
	ids, err := c.store.LostBefore(ctx, c.nodeID, time.Now().Add(-lossRetention))
	for _, id := range ids {
		if _, err := c.node.Forget(ctx, &nodev1.ForgetRequest{SandboxId: id}); err != nil {
			return err
		}
		if err := c.store.Apply(ctx, store.ForgetLoss(id)); err != nil {
			return err
		}
	}
	return err
}
