package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	"hutch/internal/blob"
	"hutch/internal/clock"
	"hutch/internal/engine"
	"hutch/internal/gen/nodev1"
)

const (
	cacheGrace   = 30 * time.Second
	trimInterval = 5 * time.Second
	// mostCached bounds the keys that a status names.
	mostCached = 1000
	// noticeTime lets every control instance ask for the status once more.
	noticeTime = 3 * time.Second
)

var errLeaving = failure(connect.CodeResourceExhausted, "the node is about to stop")

// useBucket readies what only one node among several needs.
func (n *Node) useBucket() (err error) {
	if n.config.Bucket == nil {
		return nil
	}
	if n.cpuLevels, err = engine.FindCPULevels(n.config.CPULevel); err != nil {
		return err
	}
	n.cpuLevel = n.cpuLevels.Names[0]
	return n.blobs.UseBucket(n.config.Bucket, blob.Cache{
		Bytes: n.config.CacheBytes, DiskReserve: n.config.DiskReserve, Grace: cacheGrace, InUse: n.pins.has,
	})
}

// CPULevel is that of new guests.
func (n *Node) CPULevel() string { return n.cpuLevel }

func (n *Node) keepCache() {
	// Now, so that the first pause need not. If it fails, that pause does it.
	if err := n.blobs.Share(n.alive, blob.Runtimes, n.runtime); err != nil && n.alive.Err() == nil {
		slog.Warn("the engine build is not yet in the bucket", "error", err)
	}
	n.every(trimInterval, func() {
		if err := n.blobs.Trim(); err != nil {
			slog.Warn("the cache could not be trimmed", "error", err)
		}
	})
}

// Fetch implements nodev1.NodeServiceClient.
func (n *Node) Fetch(ctx context.Context, req *nodev1.FetchRequest) (*nodev1.FetchResponse, error) {
	_, err := n.originOf(ctx, &nodev1.Source{State: req.GetState()})
	return &nodev1.FetchResponse{}, coded(err)
}

// fetch brings here what a guest runs on.
func (n *Node) fetch(ctx context.Context, base blob.Base, state string) error {
	if n.config.Bucket == nil {
		return nil
	}
	defer n.pins.hold(base)()
	var fetches errgroup.Group
	fetches.Go(func() error { return n.blobs.Fetch(ctx, blob.Images, base.Image) })
	fetches.Go(func() error { return n.blobs.Fetch(ctx, blob.Runtimes, base.Runtime) })
	if err := fetches.Wait(); err != nil || state == "" {
		return err
	}
	// Those may have taken longer than the cache keeps an idle state.
	return n.blobs.Fetch(ctx, blob.States, state)
}

// inUse names what must stay in the bucket for this node's guests.
func (n *Node) inUse() []string {
	keys := append(n.pins.keys(), n.runtime)
	for _, r := range n.allRuns() {
		if !r.up() {
			continue
		}
		if packs := r.guest.packNames.Load(); packs != nil {
			keys = append(keys, *packs...)
		}
	}
	return keys
}

// Drain refuses new sandboxes, has control move the others away, and returns once
// they and the images being made are done.
func (n *Node) Drain(ctx context.Context) error {
	n.leaving.Store(true)
	n.dropPools(func(*pool) bool { return true })
	for wait := noticeTime; ; wait = 100 * time.Millisecond {
		if clock.Sleep(ctx, wait) != nil {
			return errors.Join(fmt.Errorf("%d sandboxes were not moved in time", len(n.allRuns())), context.Cause(ctx))
		}
		if len(n.allRuns()) == 0 && n.makingImages.Load() == 0 {
			return nil
		}
	}
}
