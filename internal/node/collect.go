package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"hutch/internal/blob"
	"hutch/internal/gen/nodev1"
)

// Collect implements nodev1.NodeServiceClient.
func (n *Node) Collect(ctx context.Context, req *nodev1.CollectRequest) (*nodev1.CollectResponse, error) {
	deleted, err := n.blobs.DropDeleted(ctx)
	n.dropPools(func(p *pool) bool { return slices.Contains(deleted, p.source.GetState()) })
	err = errors.Join(err, n.collectHere(req), n.blobs.MendImages(ctx, req.GetKeepImages()))
	if !req.GetCacheOnly() {
		err = errors.Join(err, n.blobs.SweepBucket(ctx, req.GetKeepImages(), req.GetKeepSince().AsTime()))
	}
	return &nodev1.CollectResponse{}, coded(err)
}

func (n *Node) collectHere(req *nodev1.CollectRequest) error {
	removeUnused, end := n.pins.watch()
	defer end()
	wanted := func(image string) bool {
		stored, err := n.blobs.StoredAt(image)
		return slices.Contains(req.GetKeepImages(), image) || err == nil && !stored.Before(req.GetKeepSince().AsTime())
	}
	n.dropPools(func(p *pool) bool { return p.source.GetState() == "" && !wanted(p.source.GetImage()) })

	needed, err := n.neededByStates()
	if err != nil {
		return err
	}
	needed[n.runtime] = true
	sweep := func(shelf blob.Shelf, keep func(key string) bool) error {
		keys, err := n.blobs.Keys(shelf)
		for _, key := range keys {
			err = errors.Join(err, removeUnused(key, func() error {
				if keep(key) {
					return nil
				}
				return n.blobs.Remove(shelf, key)
			}))
		}
		return err
	}
	return errors.Join(
		sweep(blob.Primed, func(key string) bool { return n.primedIsUsable(key, wanted) }),
		sweep(blob.Images, func(key string) bool { return needed[key] || wanted(key) }),
		sweep(blob.Runtimes, func(key string) bool { return needed[key] }),
	)
}

// neededByStates gives the images and runtimes under the saved states. It fails
// on a manifest that cannot be read, since that state may need any of them.
func (n *Node) neededByStates() (map[string]bool, error) {
	ids, err := n.blobs.Keys(blob.States)
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, id := range ids {
		state, err := n.blobs.State(blob.States, id)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("saved state %s: %w", id, err)
		}
		needed[state.Image], needed[state.Runtime] = true, true
	}
	return needed, nil
}

// primedIsUsable reports whether a start could still ask for a primed state.
func (n *Node) primedIsUsable(key string, wanted func(image string) bool) bool {
	state, err := n.blobs.State(blob.Primed, key)
	if err != nil {
		return false
	}
	if len(key) > primedHashLength {
		_, err := n.blobs.Path(blob.States, key[primedHashLength:])
		return err == nil
	}
	return state.Runtime == n.runtime && wanted(state.Image)
}
