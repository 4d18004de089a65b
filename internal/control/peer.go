package control

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

const (
	// statusInterval paces the questions to a node, and statusPatience bounds each.
	statusInterval = 2 * time.Second
	statusPatience = 5 * time.Second
	// maxTending bounds the sandboxes of one node that are being put in order at once.
	maxTending = 16
)

// A peer is this instance's view of a node at one address.
type peer struct {
	id, address string
	// client is nil if this instance has no way to the node.
	client Node

	// alive ends when the node changes its address or is removed, and with Control.alive.
	alive context.Context //nolint:containedctx // It is the lifetime of the peer's loops.
	stop  context.CancelFunc

	askSoon, reconcileSoon signal
	// asked is closed once the node has had its first chance to answer.
	asked chan struct{}
	// saving bounds the pauses and wakes that no caller asked for, and tending all else.
	saving, tending *semaphore.Weighted

	mu   sync.Mutex
	view nodeView
}

// nodeView is what is known of a node at one moment.
type nodeView struct {
	sandbox.Node
	// status is the last that it gave, and cached is a set of the same.
	status *nodev1.StatusResponse
	cached map[string]bool
	// heardAt is when that came.
	heardAt time.Time
	// silentSince is zero while it answers.
	silentSince time.Time
	// promised is the memory that the runs placed since the status may take.
	promised int64
}

func (v nodeView) answers() bool  { return v.silentSince.IsZero() }
func (v nodeView) usable() bool   { return v.answers() && !v.Lost() }
func (v nodeView) emptying() bool { return v.Draining || v.status.GetLeaving() }

func (v nodeView) state() sandbox.NodeState {
	switch {
	case v.Lost():
		return sandbox.NodeLost
	case !v.answers():
		return sandbox.NodeSilent
	case v.emptying():
		return sandbox.NodeDraining
	default:
		return sandbox.NodeReady
	}
}

func (c *Control) newPeer(node sandbox.Node) *peer {
	p := &peer{
		id: node.ID, address: node.Address,
		askSoon: newSignal(), reconcileSoon: newSignal(), asked: make(chan struct{}),
		saving: semaphore.NewWeighted(int64(parallelism())), tending: semaphore.NewWeighted(maxTending),
		view: nodeView{Node: node, silentSince: time.Now()},
	}
	p.alive, p.stop = context.WithCancel(c.alive)
	switch {
	case c.alone() && node.ID == LocalNode:
		p.client, p.view.silentSince = c.config.Node, time.Time{}
	case !c.alone() && node.Address != "":
		p.client = c.config.Dial(node.ID, node.Address)
	}
	return p
}

func (p *peer) look() nodeView {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.view
}

func (p *peer) update(edit func(*nodeView)) (before, after nodeView) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before = p.view
	edit(&p.view)
	if before.state() != p.view.state() {
		p.reconcileSoon.raise()
	}
	return before, p.view
}

// close releases a client that Config.Dial made.
func (p *peer) close() {
	p.stop()
	if closer, ok := p.client.(io.Closer); ok && p.address != "" {
		_ = closer.Close() // Nothing is in flight that cannot be repeated.
	}
}

func (p *peer) keepAsking() {
	p.ask()
	close(p.asked)
	for p.askSoon.await(p.alive, statusInterval) {
		p.ask()
	}
}

func (p *peer) ask() {
	if p.client == nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.alive, statusPatience)
	defer cancel()
	status, err := p.client.Status(ctx, &nodev1.StatusRequest{})
	if err != nil {
		p.missed(err)
		return
	}
	cached := make(map[string]bool, len(status.GetCached()))
	for _, key := range status.GetCached() {
		cached[key] = true
	}
	before, _ := p.update(func(v *nodeView) { *v = nodeView{Node: v.Node, status: status, cached: cached, heardAt: time.Now()} })
	if !before.answers() && before.status != nil {
		slog.Info("a node answers again", "node", p.id)
	}
}

// missed takes the node for silent, until it next gives its status.
func (p *peer) missed(err error) {
	// The node in this process may be slow, but is never out of reach.
	if p.alive.Err() != nil || p.address == "" {
		return
	}
	p.update(func(v *nodeView) {
		if v.answers() {
			slog.Warn("a node does not answer", "node", p.id, "error", err)
			v.silentSince = time.Now()
		}
	})
}

// find asks for a run's status, and does not wait long.
func (p *peer) find(ctx context.Context, run *nodev1.Run, patience time.Duration) (*nodev1.RunStatus, error) {
	if !p.look().usable() {
		return nil, errors.New("the node does not answer")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := p.client.Find(ctx, &nodev1.FindRequest{Run: run})
	return found.GetStatus(), err
}
