package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"hutch/internal/blob"
	"hutch/internal/engine/order"
	"hutch/internal/gen/nodev1"
)

// sourceKey is the same for sources that give the same guest.
func sourceKey(source *nodev1.Source) string {
	size := source.GetResources()
	return fmt.Sprintln(source.GetImage(), source.GetState(), source.GetReboot(), size.GetCpus(), size.GetMemoryMib(), size.GetDiskMib())
}

// primedKey names the checkpoint of an origin that has booted. It ends with
// the id of the state under it, if any, so that it can go when that does.
func primedKey(from origin, state string) string {
	return fmt.Sprintf("%.*x%s", primedHashLength/2, sha256.Sum256(fmt.Append(nil, from.Base)), state)
}

const primedHashLength = 32

// launchShared makes a guest by a restore, which is quicker than a boot. A
// source without memory is booted once, and that guest's state is kept.
func (n *Node) launchShared(ctx context.Context, source *nodev1.Source) (*guest, error) {
	from, err := n.originOf(ctx, source)
	if err != nil {
		return nil, err
	}
	if from.memory {
		return n.launch(ctx, from, nil)
	}
	key := primedKey(from, source.GetState())
	for retried := false; ; retried = true {
		var g *guest
		state, err := n.primed(ctx, key, from)
		if err == nil {
			g, err = n.launch(ctx, origin{Base: state.Base, state: state, memory: true}, nil)
		}
		if err == nil || retried || ctx.Err() != nil || IsNoRoom(err) {
			return g, err
		}
		// It may be damaged, or from a processor with other features.
		slog.Warn("making a primed state again", "error", err)
		if err := n.blobs.Remove(blob.Primed, key); err != nil {
			return nil, err
		}
	}
}

// primed gives the primed state under a key, which it makes if need be.
func (n *Node) primed(ctx context.Context, key string, from origin) (*blob.State, error) {
	if state, err := n.blobs.State(blob.Primed, key); !errors.Is(err, fs.ErrNotExist) {
		return state, err
	}
	n.work.Add(1)
	defer n.work.Done()
	state, err, _ := n.priming.Do(key, func() (any, error) {
		// Others may be waiting for this too.
		g, err := n.launch(n.alive, from, nil)
		if err != nil {
			return nil, err
		}
		defer n.discard(g)
		g.agent.disconnect()
		return n.save(n.alive, g, blob.Primed, key, order.Order{Memory: true})
	})
	if err := errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	return state.(*blob.State), nil
}
