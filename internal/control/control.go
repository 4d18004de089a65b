// Package control owns the life of sandboxes, and decides where they run. It
// leaves wire formats to its callers, SQL to the store, and guests to the nodes.
//
// A transition records its intent as a phase, asks a node, and records the
// outcome. Every node call may be repeated, so the code that carries out an
// intent (settle) also recovers it after a crash. Any number of instances may
// share a store. Each keeps all running sandboxes in memory and watches every node.
//
// Invariants:
//   - A record changes only by compare-and-swap. Neither the lock on a sandbox nor
//     the wait for another instance makes that safe: they make requests queue
//     instead of fail.
//   - A run is recorded before it is started, and a state before it is saved. So
//     whatever a node has, and the store then lacks, is garbage.
//   - A run is given up in its record before it is stopped, and a call that changes
//     it carries the record's version. So a late call undoes nothing. A Start carries
//     a ticket, so that a late one is refused by a node that has forgotten the Stop.
//   - A run's number is never used again. Its successor is started only after it is
//     known to be stopped, or its node is lost.
//   - A run on a lost node has no successor unless it was frozen. So nothing counts
//     on a clock, or on a node that cannot be heard.
//   - A run is stopped for a pause only after its state is recorded as saved.
//   - A state is deleted only after the loss of its last reference is durable.
//   - What concerns only a running sandbox is not flushed to disk, since a loss of
//     power ends that sandbox anyway. What concerns a saved state is.
//
// Lock order: a peer's turns, a sandbox's lock, Control.loading, Control.mu, peer.mu.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// Config is what Open needs. It has either Node or Dial.
type Config struct {
	Store *store.Store
	// Node is the one node of a server that has the store to itself.
	Node Node
	// Dial gives the way to a node that has joined, without waiting for it. Calls on
	// the result must reach no node with another id, and must fail with unavailable
	// within seconds if the node is cut off. If it is an io.Closer, it gets closed.
	Dial func(id, address string) Node
	// LostAfter is how long a node must be silent to all instances before its runs
	// are given up. Zero means DefaultLostAfter.
	LostAfter time.Duration
	// Policy turns a sandbox's settings into what it may reach, or says what is
	// wrong with them. If it is nil, sandboxes reach nothing.
	Policy func(context.Context, *sandbox.Sandbox) (*nodev1.Policy, error)
	Events Events
}

// Control is safe for concurrent use.
type Control struct {
	config Config
	store  *store.Store
	policy func(context.Context, *sandbox.Sandbox) (*nodev1.Policy, error)
	// instance tells this process's records from those of others.
	instance string
	// beats and deafAt, when no node was last heard at all, belong to beat, which also replaces others.
	beats  int64
	deafAt time.Time
	others atomic.Pointer[map[string]pulse]

	makeTemplate atomic.Pointer[func(context.Context, sandbox.Ref) error]

	// opened is closed when Open is done, and alive ends when Close begins.
	opened chan struct{}
	alive  context.Context //nolint:containedctx // It is the lifetime of the background work.
	stop   context.CancelFunc
	// work counts the background loops and the holders of sandbox locks.
	work sync.WaitGroup
	// loading keeps an older list of nodes from replacing a newer.
	loading *semaphore.Weighted

	collectSoon, dropSoon signal

	// requests holds the fingerprint of each idempotent request under way.
	requests sync.Map

	mu        sync.RWMutex
	peers     map[string]*peer
	peersByID []*peer
	locks     map[string]*sandboxLock
	active    map[string]*activeSandbox
	// activeOn has the same by node.
	activeOn map[string]map[string]*activeSandbox
	// released are states that have lost a reference.
	released []releasedState
}

var errClosing = sandbox.Errorf(sandbox.ErrUnavailable, "the server is shutting down")

func parallelism() int { return 2 * runtime.GOMAXPROCS(0) }

// alone reports whether no other instance can be at work.
func (c *Control) alone() bool { return c.config.Node != nil }

// Open starts an instance. With Config.Node it takes over from an earlier server:
// when it returns, that server's transitions are finished, passed deadlines are
// acted on, and the sandboxes that it saved at shutdown run again.
func Open(ctx context.Context, config Config) (*Control, error) {
	config.LostAfter = cmp.Or(config.LostAfter, DefaultLostAfter)
	c := &Control{
		config: config, store: config.Store, policy: config.Policy, instance: sandbox.NewID(),
		opened: make(chan struct{}), loading: semaphore.NewWeighted(1), collectSoon: newSignal(), dropSoon: newSignal(),
		locks: map[string]*sandboxLock{}, active: map[string]*activeSandbox{}, activeOn: map[string]map[string]*activeSandbox{},
	}
	c.others.Store(&map[string]pulse{})
	if c.policy == nil {
		c.policy = func(context.Context, *sandbox.Sandbox) (*nodev1.Policy, error) { return nil, nil } //nolint:nilnil // No policy is a policy.
	}
	c.alive, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	start := c.joinOthers
	if c.alone() {
		start = c.takeOver
	}
	if err := start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("recover the sandboxes: %w", err), c.Close(true))
	}
	close(c.opened)
	c.work.Go(c.keepCollecting)
	return c, nil
}

func (c *Control) takeOver(ctx context.Context) error {
	if err := c.store.AddNode(ctx, LocalNode, ""); err != nil {
		return err
	}
	p, err := c.peer(ctx, LocalNode, true)
	if err != nil {
		return err
	}
	// The first round settles transitions; the second sees to the runs that they leave.
	for range 2 {
		var round tasks
		err := c.reconcile(ctx, p, &round)
		if round.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// joinOthers learns of the nodes and the running sandboxes, and leaves putting them
// in order to the background.
func (c *Control) joinOthers(ctx context.Context) error {
	if err := c.beat(ctx); err != nil {
		return err
	}
	c.work.Go(c.keepBeating)
	for _, p := range c.allPeers() {
		sandboxes, err := c.store.ActiveSandboxes(ctx, p.id)
		if err != nil {
			return err
		}
		for _, sb := range sandboxes {
			c.publish(sb)
		}
	}
	for _, p := range c.allPeers() {
		<-p.asked
	}
	return nil
}

// Close waits for the transitions under way and then, unless keepRunning is set,
// saves the sandboxes on Config.Node for the next Open to bring back. A sandbox
// that could not be saved is named in the error, and goes on running.
func (c *Control) Close(keepRunning bool) (err error) {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.work.Wait()

	if c.alone() && !keepRunning {
		var sandboxes []*sandbox.Sandbox
		if sandboxes, err = c.store.ActiveSandboxes(context.Background(), LocalNode); err == nil {
			err = each(sandboxes, c.putAway)
		}
	}
	c.withdrawAll()
	c.leave()
	for _, p := range c.allPeers() {
		p.close()
	}
	return errors.Join(err, c.store.Sync())
}

// putAway needs no lock, because by now nothing else gets one.
func (c *Control) putAway(sb *sandbox.Sandbox) error {
	ctx, cancel := detach(context.Background())
	defer cancel()
	id := sb.ID
	sb, err := c.settled(ctx, sb)
	switch {
	case err != nil:
	case sb.Hidden:
		err = c.kill(ctx, sb)
	case sb.Phase == sandbox.Running:
		_, err = c.pause(ctx, sb, true, sandbox.ForShutdown)
	}
	if err == nil || errors.Is(err, sandbox.ErrNotFound) {
		return nil
	}
	return fmt.Errorf("sandbox %s: %w", id, err)
}

// each visits all the items, a few at a time.
func each[T any](items []T, visit func(T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(parallelism())
	for i, item := range items {
		group.Go(func() error {
			errs[i] = visit(item)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(errs...)
}

// Healthy fails if control calls cannot be served. Requests to running sandboxes
// may be served even so.
func (c *Control) Healthy(ctx context.Context) error {
	if c.alive.Err() != nil {
		return errClosing
	}
	return c.store.Ping(ctx)
}
