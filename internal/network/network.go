// Package network gives each guest a link, lets the node dial in over it, and
// carries what the guest sends out, as far as its policy allows. It leaves the
// guest's own network stack to the engine.
//
// A link is a veth pair. One end lies in a namespace of its own, where the
// engine finds it. The other lies in the hub, a namespace that all links share
// and that has no route to anywhere. Whatever leaves the machine is dialled
// afresh by this process, so nothing gets out while it is down.
//
// Every guest believes that it is 169.254.77.2. The hub replaces that address
// with an alias that depends only on the link that a packet came by, so one set
// of sockets serves all guests and none can pass for another. A link gets a new
// alias for each guest, so nothing that the kernel remembers of one guest fits
// the next.
//
// Lock order: Network.mu and Link.mu are never held together.
package network

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"

	"hutch/internal/share"
)

const (
	// Links kept ready for Acquire.
	minSpare = 4
	// Released links beyond this number are destroyed.
	maxSpare = 64
)

var errClosed = errors.New("the network is closed")

// Network holds the links of one node.
type Network struct {
	hub        *hub
	exit       *exit
	listeners  *listeners
	background sync.WaitGroup
	// What all guests' connections and lookups may hold: half of the process's.
	descriptors *share.Pool

	mu        sync.RWMutex
	closed    bool
	refilling bool
	serial    uint32
	spare     []*veth
	inUse     map[netip.Addr]*Link
	leftOver  map[netip.Addr]*veth
}

// Open sets up the network whose state lies in dir, or takes over the one that
// an earlier process left there. Call Adopt for each guest that still runs, and
// then Sweep.
func Open(dir string, cfg Config) (*Network, error) {
	exit, err := newExit(cfg)
	if err != nil {
		return nil, err
	}
	hub, err := openHub(dir)
	if err != nil {
		exit.close()
		return nil, fmt.Errorf("setting up the sandboxes' network (the kernel needs veth, nf_tables and nft_tproxy): %w", err)
	}
	n := &Network{hub: hub, exit: exit, descriptors: share.NewPool(share.Files() / 2), serial: rand.Uint32(), inUse: map[netip.Addr]*Link{}}
	if n.leftOver, err = hub.veths(); err == nil {
		n.listeners, err = n.listen()
	}
	if err != nil {
		exit.close()
		return nil, errors.Join(err, hub.close(true))
	}
	return n, nil
}

// Acquire gives a link that reaches nothing until it has a policy.
func (n *Network) Acquire() (*Link, error) {
	v := n.takeSpare()
	if v == nil {
		var err error
		if v, err = n.hub.newVeth(n.newAlias()); err != nil {
			return nil, fmt.Errorf("making a link: %w", err)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		v.abandon()
		return nil, errClosed
	}
	if len(n.spare) < minSpare && !n.refilling {
		n.refilling = true
		n.background.Go(n.refill)
	}
	return n.newLink(v), nil
}

// Adopt gives the link that an earlier process left under a running guest. It
// reaches nothing until it has a policy again.
func (n *Network) Adopt(name string) (*Link, error) {
	alias, err := netip.ParseAddr(name)
	n.mu.Lock()
	defer n.mu.Unlock()
	v := n.leftOver[alias]
	if err != nil || v == nil {
		return nil, fmt.Errorf("link %q is gone", name)
	}
	delete(n.leftOver, alias)
	return n.newLink(v), nil
}

// Sweep removes the links that an earlier process left and nobody adopted.
func (n *Network) Sweep() {
	n.mu.Lock()
	leftOver := n.leftOver
	n.leftOver = nil
	n.mu.Unlock()
	for _, v := range leftOver {
		n.hub.destroy(v)
	}
}

// Close cuts every connection and removes every link. With keepInUse, links
// that were not released stay for the next process to adopt.
func (n *Network) Close(keepInUse bool) error {
	n.mu.Lock()
	if n.closed {
		n.mu.Unlock()
		return nil
	}
	n.closed = true
	inUse := n.inUse
	n.inUse = nil
	keepHub := keepInUse && len(inUse)+len(n.leftOver) > 0
	n.mu.Unlock()

	n.listeners.close()
	for _, l := range inUse {
		l.shutDown()
		l.veth.abandon()
	}
	n.background.Wait()
	for v := n.takeSpare(); v != nil; v = n.takeSpare() {
		v.abandon()
	}
	n.exit.close()
	return n.hub.close(keepHub)
}

// linkOf gives the link that a packet came by, or nil if that is not in use.
func (n *Network) linkOf(source netip.Addr) *Link {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.inUse[source.Unmap()]
}

func (n *Network) takeSpare() *veth {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.spare) == 0 {
		return nil
	}
	v := n.spare[0]
	n.spare = n.spare[1:]
	return v
}

func (n *Network) refill() {
	for more := true; more; {
		// Acquire reports the failure when it has to make a link itself.
		v, err := n.hub.newVeth(n.newAlias())
		n.mu.Lock()
		if err == nil {
			n.spare = append(n.spare, v)
		}
		more = err == nil && !n.closed && len(n.spare) < minSpare
		n.refilling = more
		n.mu.Unlock()
	}
}

func (n *Network) release(l *Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.inUse[l.alias] != l {
		return
	}
	delete(n.inUse, l.alias)
	reuse := len(n.spare) < maxSpare
	n.background.Go(func() {
		if !reuse || n.hub.renew(l.veth, n.newAlias()) != nil {
			l.veth.abandon()
			return
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.spare = append(n.spare, l.veth)
	})
}

func (n *Network) newAlias() netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		n.serial++
		alias := aliasNumber(n.serial)
		if n.inUse[alias] == nil && n.leftOver[alias] == nil {
			return alias
		}
	}
}
