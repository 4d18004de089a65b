package network

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"hutch/internal/gen/nodev1"
)

const policyPatience = 10 * time.Second

var (
	errReleased      = errors.New("the link was released")
	errPolicyChanged = errors.New("the sandbox's network policy changed")
)

// Link is the network of one guest, from Acquire or Adopt until Release.
type Link struct {
	network *Network
	veth    *veth
	alias   netip.Addr
	// Ends when the link is released or the network closed.
	life   context.Context
	cancel context.CancelFunc

	// Nil while the guest may reach nothing. Written under mu.
	policy  atomic.Pointer[policy]
	lookups atomic.Int32
	// Ends at the first SetPolicy, or with life.
	undecided context.Context
	decide    context.CancelFunc

	mu    sync.Mutex
	flows map[*flow]struct{}
	log   refusalLog
}

// newLink needs n.mu held.
func (n *Network) newLink(v *veth) *Link {
	l := &Link{network: n, veth: v, alias: v.alias, flows: map[*flow]struct{}{}}
	l.life, l.cancel = context.WithCancel(context.Background())
	l.undecided, l.decide = context.WithCancel(l.life)
	n.inUse[l.alias] = l
	return l
}

// Name is what Adopt takes. No later guest's link has the same one.
func (l *Link) Name() string { return l.alias.String() }

// Dial connects to a TCP port of the guest. The connection is a *net.TCPConn,
// and the error wraps syscall.ECONNREFUSED if nothing listens.
func (l *Link) Dial(ctx context.Context, port int) (net.Conn, error) {
	if port < 1 || port > math.MaxUint16 {
		return nil, fmt.Errorf("%d is not a port", port)
	}
	if l.life.Err() != nil {
		return nil, errReleased
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	conn, err := l.network.hub.dial(ctx, netip.AddrPortFrom(l.alias, uint16(port)))
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// SetPolicy replaces what the guest may reach; with nil it reaches nothing. When
// it returns, the connections that the policy would not carry the same way are
// cut. Lines for the sandbox's log go to refused, at a limited rate. The policy
// must not be changed afterwards.
func (l *Link) SetPolicy(spec *nodev1.Policy, refused func(reason string)) error {
	p, err := parsePolicy(spec)
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.policy.Store(p)
	l.log.write = refused
	l.decide()
	var stale []*flow
	for f := range l.flows {
		if f.route != nil && !f.route.allowedBy(p) {
			stale = append(stale, f)
		}
	}
	l.mu.Unlock()
	for _, f := range stale {
		f.end()
		l.report("cut the " + describe(f.to, f.route.name) + ": " + errPolicyChanged.Error())
	}
	return nil
}

// awaitPolicy gives the policy, or nil. A restored or adopted guest runs a moment
// before it has one, just when its programs reconnect, so that moment is waited out.
func (l *Link) awaitPolicy() *policy {
	if p := l.policy.Load(); p != nil {
		return p
	}
	select {
	case <-l.undecided.Done():
	case <-time.After(policyPatience):
	}
	return l.policy.Load()
}

// Release gives the link back, once the guest's process has gone.
func (l *Link) Release() {
	l.shutDown()
	l.network.release(l)
}

func (l *Link) shutDown() {
	l.cancel()
	l.mu.Lock()
	l.policy.Store(nil)
	l.log.write = nil
	flows := l.flows
	l.flows = nil
	l.mu.Unlock()
	for f := range flows {
		f.end()
	}
}

// admit counts a flow against the limits, until forget.
func (l *Link) admit(f *flow) (forget func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch limit := l.network.exit.maxPerGuest; {
	case l.flows == nil:
		return nil, errReleased
	case len(l.flows) >= limit:
		return nil, fmt.Errorf("the sandbox has reached its limit of %d connections", limit)
	}
	giveBack, err := l.borrow(flowDescriptors)
	if err != nil {
		return nil, err
	}
	l.flows[f] = struct{}{}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.flows, f)
		giveBack()
	}, nil
}

// commit gives a flow its route, unless the policy has changed against it since.
func (l *Link) commit(f *flow, r *route) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !r.allowedBy(l.policy.Load()) {
		return false
	}
	f.route = r
	return true
}
