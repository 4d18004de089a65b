package control

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"time"

	"hutch/internal/clock"
	"hutch/internal/store"
)

// An instance is dead once another has seen the same beat of it missedBeats times
// running. So no clocks are compared, and nobody dies while the store is away.
const (
	beatInterval = 2 * time.Second
	missedBeats  = 5
)

// DefaultLostAfter outlasts the restart of a machine's node, and most cuts in a network.
const DefaultLostAfter = 5 * time.Minute

// pulse is what has been seen of another instance.
type pulse struct {
	beat   int64
	missed int
}

func (c *Control) keepBeating() {
	for clock.Sleep(c.alive, beatInterval) == nil {
		c.logFailure("cannot keep in step with the other instances", c.beat(c.alive))
	}
}

// beat shows that this instance lives, and learns of the others and of the nodes.
func (c *Control) beat(ctx context.Context) error {
	c.beats++
	self := store.Instance{ID: c.instance, Beat: c.beats, SilentNodes: c.longSilent()}
	if err := c.store.Apply(ctx, store.Beat(self)); err != nil {
		return err
	}
	instances, err := c.store.Instances(ctx)
	if err != nil {
		return err
	}
	return errors.Join(c.takePulses(ctx, instances), c.loseNodes(ctx, self.SilentNodes, instances), c.loadNodes(ctx))
}

func (c *Control) takePulses(ctx context.Context, instances []store.Instance) error {
	former, pulses := *c.others.Load(), map[string]pulse{}
	for _, i := range instances {
		p := pulse{beat: i.Beat}
		if seen := former[i.ID]; seen.beat == i.Beat {
			p.missed = seen.missed + 1
		}
		if p.missed >= missedBeats {
			slog.WarnContext(ctx, "a control instance has died, and its work is taken over", "instance", i.ID)
			if err := c.store.Apply(ctx, store.Bury(i)); err != nil {
				return err
			}
			for _, p := range c.allPeers() {
				p.reconcileSoon.raise()
			}
		} else if i.ID != c.instance {
			pulses[i.ID] = p
		}
	}
	c.others.Store(&pulses)
	return nil
}

// longSilent names the nodes that this instance would give up. If it hears none
// at all, the fault is more likely its own, and that time does not count: after
// it, the first node to answer would condemn the rest.
func (c *Control) longSilent() (silent []string) {
	hearsAny := false
	for _, p := range c.allPeers() {
		if v := p.look(); v.answers() {
			hearsAny = true
		} else if !v.Lost() && time.Since(v.silentSince) >= c.config.LostAfter {
			silent = append(silent, p.id)
		}
	}
	if !hearsAny {
		c.deafAt = time.Now()
	}
	if time.Since(c.deafAt) < c.config.LostAfter {
		return nil
	}
	return silent
}

// loseNodes gives up those of some nodes that every instance would.
func (c *Control) loseNodes(ctx context.Context, nodes []string, instances []store.Instance) error {
	for _, id := range nodes {
		if slices.ContainsFunc(instances, func(i store.Instance) bool { return !slices.Contains(i.SilentNodes, id) }) {
			continue
		}
		slog.WarnContext(ctx, "a node is declared lost", "node", id, "silence", c.config.LostAfter)
		if err := c.store.LoseNode(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// seemsAlive reports whether another instance lived at the last beat.
func (c *Control) seemsAlive(instance string) bool {
	_, ok := (*c.others.Load())[instance]
	return ok
}

// isAlive reports whether an instance is another than this, and lives.
func (c *Control) isAlive(ctx context.Context, instance string) (bool, error) {
	if c.alone() || instance == c.instance || instance == "" {
		return false, nil
	}
	return c.store.IsAlive(ctx, instance)
}

// leave lets the others take over at once.
func (c *Control) leave() {
	if !c.alone() {
		_ = c.store.Apply(context.Background(), store.Bury(store.Instance{ID: c.instance, Beat: math.MaxInt64})) // They notice by themselves, too.
	}
}
