package node

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hutch/internal/blob"
	"hutch/internal/gen/nodev1"
)

const (
	// demandWindow is how long a start counts towards the size of its pool.
	demandWindow = 10 * time.Minute
	// refillDelay keeps a refill off the processors while the sandbox that was
	// just taken runs its first command.
	refillDelay = 60 * time.Millisecond
	// refillRetry is the wait after a refill failed, and between checks of demand.
	refillRetry = 5 * time.Second
	// refillPatience is how long one pool's refill holds up those of the others.
	refillPatience = 3 * time.Second
)

// pool is the restored, unclaimed guests of one source.
type pool struct {
	source *nodev1.Source
	ready  []*guest
	// warmed pools are kept full. Others hold a guest for each recent start.
	warmed  bool
	starts  []time.Time
	filling atomic.Bool
}

type pools struct {
	mu    sync.Mutex
	byKey map[string]*pool
	// blanks are processes of this server's engine that are yet to be told what to run.
	blanks []*guest
	// wake tells the filler that a pool may be short.
	wake chan struct{}
}

// of gives the pool of a source. The caller holds mu.
func (ps *pools) of(source *nodev1.Source) *pool {
	key := sourceKey(source)
	if ps.byKey[key] == nil {
		if ps.byKey == nil {
			ps.byKey = map[string]*pool{}
		}
		ps.byKey[key] = &pool{source: source}
	}
	return ps.byKey[key]
}

func (ps *pools) wakeFiller() {
	select {
	case ps.wake <- struct{}{}:
	default:
	}
}

// target is how many guests the pool should hold now.
func (p *pool) target(size int) int {
	p.starts = slices.DeleteFunc(p.starts, func(at time.Time) bool { return time.Since(at) > demandWindow })
	if p.warmed {
		return size
	}
	return min(size, len(p.starts))
}

// Warm implements nodev1.NodeServiceClient.
func (n *Node) Warm(ctx context.Context, req *nodev1.WarmRequest) (*nodev1.WarmResponse, error) {
	if n.leaving.Load() {
		return nil, errLeaving
	}
	g, err := n.launchShared(ctx, req.GetSource())
	if err != nil {
		return nil, coded(err)
	}
	n.pools.mu.Lock()
	p := n.pools.of(req.GetSource())
	if req.GetOnce() {
		p.starts = append(p.starts, time.Now())
	} else {
		p.warmed = true
	}
	n.pools.mu.Unlock()
	n.rehearseIfQuiet(g)
	n.addToPool(p, g)
	n.pools.wakeFiller()
	return &nodev1.WarmResponse{}, nil
}

// takeShared gives a guest from the source's pool, or restores one.
func (n *Node) takeShared(ctx context.Context, source *nodev1.Source) (*guest, error) {
	defer n.pools.wakeFiller()
	if err := n.makeRoom(); err != nil {
		return nil, err
	}
	n.pools.mu.Lock()
	p := n.pools.of(source)
	p.starts = append(p.starts[max(0, len(p.starts)-n.config.PoolSize):], time.Now())
	n.pools.mu.Unlock()
	if g := n.takeLive(&p.ready); g != nil {
		return g, nil
	}
	return n.launchShared(ctx, source)
}

// takeLive takes the first waiting guest that has not exited, or gives nil.
func (n *Node) takeLive(waiting *[]*guest) *guest {
	n.pools.mu.Lock()
	defer n.pools.mu.Unlock()
	for len(*waiting) > 0 {
		g := (*waiting)[0]
		if *waiting = (*waiting)[1:]; !g.exited() {
			return g
		}
		n.discard(g)
	}
	return nil
}

func (n *Node) addToPool(p *pool, g *guest) {
	n.pools.mu.Lock()
	defer n.pools.mu.Unlock()
	if n.alive.Err() != nil || n.pools.byKey[sourceKey(p.source)] != p || len(p.ready) >= n.config.PoolSize {
		n.discard(g)
		return
	}
	p.ready = append(p.ready, g)
}

// fillPools brings the pools to their targets, one guest at a time.
func (n *Node) fillPools() {
	for {
		select {
		case <-n.pools.wake:
			time.Sleep(refillDelay)
		case <-time.After(refillRetry):
		case <-n.alive.Done():
			return
		}
		failed := map[*pool]bool{}
		for p := n.shortestPool(failed); p != nil; p = n.shortestPool(failed) {
			failed[p] = p.filling.Load() || !n.canSpareGuest(p.source) || !n.fill(p)
		}
		n.fillBlanks()
	}
}

// fill reports whether it added a guest to the pool in good time. A slow one is left
// to finish, since its agent may be stalling and the other pools must not wait for that.
func (n *Node) fill(p *pool) bool {
	added := make(chan bool, 1)
	p.filling.Store(true)
	n.work.Go(func() {
		g, err := n.launchShared(n.alive, p.source)
		if err == nil {
			n.rehearseIfQuiet(g)
			n.addToPool(p, g)
		} else if n.alive.Err() == nil {
			slog.Warn("a pool could not be filled", "error", err)
		}
		p.filling.Store(false)
		added <- err == nil
	})
	select {
	case ok := <-added:
		return ok
	case <-time.After(refillPatience):
		return false
	}
}

// canSpareGuest gives a pool only the room that a create would leave spare. The
// guest's own counts, or its launch would empty the pools to make room, over and over.
func (n *Node) canSpareGuest(source *nodev1.Source) bool {
	var from origin
	if state, err := n.blobs.State(blob.States, source.GetState()); err == nil {
		from = savedOrigin(state, source)
	}
	spare := from.need()
	spare.memory += n.config.MemoryReserve
	return n.checkRoom(spare) == nil
}

// shortestPool trims the pools that demand has left, and picks one to add to.
func (n *Node) shortestPool(skip map[*pool]bool) (shortest *pool) {
	n.pools.mu.Lock()
	defer n.pools.mu.Unlock()
	for key, p := range n.pools.byKey {
		target := p.target(n.config.PoolSize)
		n.trim(p, target)
		if target == 0 && !p.warmed {
			delete(n.pools.byKey, key)
		}
		if len(p.ready) < target && !skip[p] && (shortest == nil || len(p.ready) < len(shortest.ready)) {
			shortest = p
		}
	}
	return shortest
}

// trim discards the guests past size, and says how many. The caller holds pools.mu.
func (n *Node) trim(p *pool, size int) int {
	size = min(size, len(p.ready))
	surplus := p.ready[size:]
	for _, g := range surplus {
		n.discard(g)
	}
	p.ready = p.ready[:size:size]
	return len(surplus)
}

// emptyPools discards every pooled guest, and reports whether there was one.
func (n *Node) emptyPools() bool {
	n.pools.mu.Lock()
	defer n.pools.mu.Unlock()
	discarded := len(n.pools.blanks)
	for _, g := range n.pools.blanks {
		n.discard(g)
	}
	n.pools.blanks = nil
	for _, p := range n.pools.byKey {
		discarded += n.trim(p, 0)
	}
	return discarded > 0
}

// dropPools ends the pools of sources that are gone.
func (n *Node) dropPools(gone func(*pool) bool) {
	n.pools.mu.Lock()
	defer n.pools.mu.Unlock()
	for key, p := range n.pools.byKey {
		if gone(p) {
			n.trim(p, 0)
			delete(n.pools.byKey, key)
		}
	}
}
