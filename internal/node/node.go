// Package node runs the sandboxes of one machine, as spec/node.proto describes.
// It never sees the store: which sandboxes should exist is control's business.
//
// A guest is a gVisor sandbox with its link. It waits in a pool or is made on
// demand, and becomes a run when it is claimed. A claimed guest has a record in
// its directory, which is how the next process tells it from one to throw away.
//
// Lock order: run.transition, then Node.mu. The locks of the pool, the journal
// and the pins are taken last and never together.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"hutch/internal/blob"
	"hutch/internal/engine"
	"hutch/internal/gen/nodev1"
	"hutch/internal/image"
	"hutch/internal/network"
	"hutch/internal/volume"
)

// Config holds a node's settings.
type Config struct {
	// Dir holds all that the node keeps.
	Dir string
	// ProgramDir holds hutch-engine and the programs for guests.
	ProgramDir string
	// PoolSize is how many guests are kept ready for each template in use.
	PoolSize int
	// MaxTasks limits the processes and threads of a sandbox. Zero means 2,048.
	MaxTasks int
	// MemoryReserve and DiskReserve are the bytes that no new sandbox may eat
	// into. Zero means 512 MiB of memory and 1 GiB of disk.
	MemoryReserve, DiskReserve int64
	// VolumeDir holds the volumes. Empty means a directory in Dir.
	VolumeDir string
	// VolumeBytes is the size of a new volume. Zero means 10 GiB.
	VolumeBytes int64
	Network     network.Config

	// Bucket makes this one node among several, and the rest applies only then.
	Bucket *blob.Bucket
	// CacheBytes bounds the local copies of what is in the bucket.
	CacheBytes int64
	// CPULevel is that of new guests: a named one, or engine.HostLevel.
	CPULevel string
}

// Node is the sandboxes of one machine.
type Node struct {
	config  Config
	blobs   *blob.Store
	engine  *engine.Engine
	network *network.Network
	journal *journal
	volumes *volume.Store
	// runtime is the key of this server's own engine and agent.
	runtime string
	opened  time.Time
	// These are empty on a single machine.
	cpuLevels   engine.CPULevels
	cpuLevel    string
	volumeStore string

	leaving      atomic.Bool
	makingImages atomic.Int64

	pins  pins
	pools pools
	turns turns
	// priming has each primed state made once.
	priming singleflight.Group
	// admitting keeps starts that come together from all refusing one another. It
	// is taken before the pool's lock.
	admitting sync.Mutex
	// These are what the guests that were admitted are about to take.
	memory, disk promise

	// alive ends when Close begins, and work counts what Close waits for.
	alive context.Context
	stop  context.CancelFunc
	work  sync.WaitGroup

	mu sync.Mutex
	// runs is by sandbox id, and includes those that are still starting.
	runs map[string]*run
	// stopped has the highest stopped run of each sandbox, to refuse late starts.
	stopped map[string]int64
	version int64
	changed chan struct{}
}

var _ nodev1.NodeServiceClient = (*Node)(nil)

// CheckHost says what to do if this machine cannot run sandboxes.
func CheckHost() error { return engine.CheckHost() }

// Open starts a node, and adopts the runs that an earlier process left.
func Open(ctx context.Context, config Config) (*Node, error) {
	n := &Node{
		config:  config.withDefaults(),
		opened:  time.Now(),
		turns:   newTurns(),
		runs:    map[string]*run{},
		stopped: map[string]int64{},
		// A caller that knew an earlier process must not take its version for current.
		version: time.Now().UnixNano(),
		changed: make(chan struct{}),
	}
	n.alive, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := n.openParts(); err != nil {
		return nil, err
	}
	if err := n.adoptLeftovers(); err != nil {
		return nil, errors.Join(fmt.Errorf("adopting sandboxes: %w", err), n.Close(true))
	}
	n.pools.wake = make(chan struct{}, 1)
	n.work.Go(n.fillPools)
	n.work.Go(n.sampleUsage)
	n.work.Go(n.relievePressure)
	if config.Bucket != nil {
		n.work.Go(n.keepCache)
	}
	return n, nil
}

func (c Config) withDefaults() Config {
	c.MaxTasks = cmp.Or(c.MaxTasks, 2048)
	c.MemoryReserve = cmp.Or(c.MemoryReserve, 512<<20)
	c.DiskReserve = cmp.Or(c.DiskReserve, 1<<30)
	c.VolumeBytes = cmp.Or(c.VolumeBytes, 10<<30)
	return c
}

func (n *Node) openParts() (err error) {
	if n.config.Dir, err = filepath.Abs(n.config.Dir); err != nil {
		return err
	}
	blobDir := filepath.Join(n.config.Dir, "blobs")
	if n.blobs, err = blob.Open(blobDir); err != nil {
		return err
	}
	if err := n.useBucket(); err != nil {
		return err
	}
	// gVisor refuses a mount whose source has a link in its path.
	if n.config.Dir, err = filepath.EvalSymlinks(n.config.Dir); err != nil {
		return err
	}
	if n.journal, err = openJournal(filepath.Join(n.config.Dir, "logs")); err != nil {
		return err
	}
	if err := n.installRuntime(); err != nil {
		return fmt.Errorf("installing the engine: %w", err)
	}
	if err := n.openVolumes(); err != nil {
		return err
	}
	if n.engine, err = engine.Open(filepath.Join(n.config.Dir, "guests"), blobDir); err != nil {
		return errors.Join(err, n.volumes.Close(true))
	}
	if n.network, err = network.Open(filepath.Join(n.config.Dir, "network"), n.config.Network); err != nil {
		n.engine.Close()
		return errors.Join(err, n.volumes.Close(true))
	}
	return nil
}

// installRuntime copies this server's programs among the blobs, where an
// upgrade does not replace them.
func (n *Node) installRuntime() (err error) {
	if n.runtime, err = engine.BuildKey(n.config.ProgramDir); err != nil {
		return err
	}
	return n.blobs.AddDir(blob.Runtimes, n.runtime, func(dir string) error {
		return engine.InstallBuild(dir, n.config.ProgramDir, blob.CopyFile, image.PackPrograms)
	})
}

// Network gives the node's network, for what it dials on a sandbox's terms.
func (n *Node) Network() *network.Network { return n.network }

// Close ends every guest and leaves nothing behind. With keepRunning, sandboxes
// stay up for the next process. No other call may be under way or follow.
func (n *Node) Close(keepRunning bool) error {
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	kept := false
	for _, r := range n.allRuns() {
		if <-r.started; keepRunning && r.err == nil {
			kept = true
			r.connections.closeAll()
			r.guest.Release()
			n.journal.saveSamples(r.id)
			continue
		}
		n.end(r)
	}
	n.emptyPools()
	n.work.Wait()
	n.engine.Close()
	return errors.Join(n.network.Close(kept), n.volumes.Close(kept))
}

// discard destroys a guest in the background.
func (n *Node) discard(g *guest) {
	g.Kill()
	n.work.Go(func() {
		if err := n.destroy(g); err != nil {
			slog.Error("a guest could not be removed", "guest", g.ID, "error", err)
		}
	})
}

// every calls do at an interval, until the node closes.
func (n *Node) every(interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-n.alive.Done():
			return
		}
	}
}
