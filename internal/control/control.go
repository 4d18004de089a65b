// Package control owns the life of sandboxes. It leaves wire formats to its
// callers, SQL to the store, and guests to the node.
//
// A transition records its intent as a phase, asks the node, and records the
// outcome. Every node call may be repeated, so the code that carries out an
// intent (settle) also recovers it after a crash.
//
// Invariants:
//   - A record changes only by compare-and-swap. The lock on a sandbox is not what
//     makes that safe: it makes this instance's requests queue instead of fail.
//   - A run is recorded before it is started, and a state before it is saved. So
//     whatever the node has, and the store then lacks, is garbage.
//   - A run's number is never used again, and the run is stopped before its
//     successor is recorded.
//   - A run is stopped for a pause only after its state is recorded as saved.
//   - A state is deleted only after the loss of its last reference is durable.
//   - What concerns only a running sandbox is not flushed to disk, since a loss of
//     power ends that sandbox anyway. What concerns a saved state is.
//
// Lock order: a sandbox's lock, then Control.saving, then Control.mu.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// Config is what Open needs.
type Config struct {
	Store *store.Store
	Node  Node
	// Volumes is the same node's service for volumes.
	Volumes nodev1.VolumeServiceClient
	// NodeID names the node in the store. It defaults to "local".
	NodeID string
	// Policy turns a sandbox's settings into what it may reach, or says what is
	// wrong with them. If it is nil, sandboxes reach nothing.
	Policy func(context.Context, *sandbox.Sandbox) (*nodev1.Policy, error)
}

// Control is safe for concurrent use.
type Control struct {
	store   *store.Store
	node    Node
	volumes nodev1.VolumeServiceClient
	nodeID  string
	policy  func(context.Context, *sandbox.Sandbox) (*nodev1.Policy, error)
	// instance tells this process's records from those of an earlier one.
	instance string

	makeTemplate atomic.Pointer[func(context.Context, sandbox.Ref) error]

	// alive ends when Close begins.
	alive context.Context //nolint:containedctx // It is the lifetime of the background work.
	stop  context.CancelFunc
	// work counts the background loops and the holders of sandbox locks.
	work sync.WaitGroup
	// saving bounds the pauses that no caller asked for.
	saving chan struct{}

	reconcileSoon, collectSoon, dropSoon signal

	// requests holds the fingerprint of each idempotent request under way.
	requests sync.Map
	// tending holds the ids that wait for, or are getting, the reconciler's attention.
	tending sync.Map

	mu     sync.RWMutex
	locks  map[string]*sandboxLock
	active map[string]*activeSandbox
	// released are states that have lost a reference.
	released []string
}

var errClosing = sandbox.Errorf(sandbox.ErrUnavailable, "the server is shutting down")

func parallelism() int { return 2 * runtime.GOMAXPROCS(0) }

// Open takes over from an earlier server. When it returns, that server's
// transitions are finished, passed deadlines are acted on, and the sandboxes that
// it saved at shutdown run again.
func Open(ctx context.Context, config Config) (*Control, error) {
	c := &Control{
		store: config.Store, node: config.Node, volumes: config.Volumes, nodeID: cmp.Or(config.NodeID, "local"), policy: config.Policy,
		instance:      sandbox.NewID(),
		saving:        make(chan struct{}, parallelism()),
		reconcileSoon: newSignal(), collectSoon: newSignal(), dropSoon: newSignal(),
		locks: map[string]*sandboxLock{}, active: map[string]*activeSandbox{},
	}
	if c.policy == nil {
		c.policy = func(context.Context, *sandbox.Sandbox) (*nodev1.Policy, error) { return nil, nil } //nolint:nilnil // No policy is a policy.
	}
	c.alive, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := c.takeOver(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("recover the sandboxes: %w", err), c.Close(true))
	}
	c.work.Go(c.watchNode)
	c.work.Go(c.keepReconciling)
	c.work.Go(c.keepCollecting)
	return c, nil
}

func (c *Control) takeOver(ctx context.Context) error {
	if err := c.store.AddNode(ctx, c.nodeID); err != nil {
		return err
	}
	// The first round settles transitions; the second sees to the runs that they leave.
	for range 2 {
		var round errgroup.Group
		round.SetLimit(parallelism())
		if err := c.reconcile(ctx, &round); err != nil {
			return err
		}
		_ = round.Wait() // Failures are logged, and tried again in the background.
	}
	return c.eachActive(ctx, func(ctx context.Context, sb *sandbox.Sandbox) error {
		if sb.Suspension == sandbox.ForShutdown {
			c.attend(ctx, sb.ID, func(ctx context.Context, sb *sandbox.Sandbox) error {
				_, err := c.awake(ctx, sb)
				return err
			})
		}
		return nil
	})
}

// Close waits for the transitions under way and then, unless keepRunning is set,
// saves every running sandbox for the next Open to bring back. A sandbox that
// could not be saved is named in the error, and goes on running.
func (c *Control) Close(keepRunning bool) error {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.work.Wait()

	var err error
	if !keepRunning {
		err = c.eachActive(context.Background(), c.putAway)
	}
	c.withdrawAll()
	return errors.Join(err, c.store.Sync())
}

// putAway needs no lock, because by now nothing else gets one.
func (c *Control) putAway(ctx context.Context, sb *sandbox.Sandbox) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	id := sb.ID
	sb, err := c.settled(ctx, sb)
	switch {
	case err != nil:
	case sb.Hidden:
		err = c.kill(ctx, sb)
	case sb.Phase == sandbox.Running:
		err = c.pause(ctx, sb, true, sandbox.ForShutdown)
	}
	if err == nil || errors.Is(err, sandbox.ErrNotFound) {
		return nil
	}
	return fmt.Errorf("sandbox %s: %w", id, err)
}

// eachActive visits, a few at a time, the sandboxes that are not paused.
func (c *Control) eachActive(ctx context.Context, visit func(context.Context, *sandbox.Sandbox) error) error {
	sandboxes, err := c.store.ActiveSandboxes(ctx, c.nodeID)
	if err != nil {
		return err
	}
	errs := make([]error, len(sandboxes))
	var group errgroup.Group
	group.SetLimit(parallelism())
	for i, sb := range sandboxes {
		group.Go(func() error {
			errs[i] = visit(ctx, sb)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(errs...)
}

// Healthy fails if requests cannot be served.
func (c *Control) Healthy(ctx context.Context) error {
	if c.alive.Err() != nil {
		return errClosing
	}
	return c.store.Ping(ctx)
}

// A signal wakes a background loop. Signals that it has not yet seen merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
