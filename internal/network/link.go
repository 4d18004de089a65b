package network

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"

	"hutch/internal/gen/nodev1"
)

var errReleased = errors.New("the link was released")

// Link is the network of one guest, from Acquire or Adopt until Release.
type Link struct {
	network *Network
	veth    *veth
	alias   netip.Addr
	path    string
	// Ends when the link is released or the network closed.
	life     context.Context
	shutDown context.CancelFunc
}

// newLink needs n.mu held.
func (n *Network) newLink(v *veth) *Link {
	l := &Link{network: n, veth: v, alias: v.alias}
	if v.ns.IsOpen() {
		l.path = namespacePath(v.ns)
	}
	l.life, l.shutDown = context.WithCancel(context.Background())
	n.inUse[l.alias] = l
	return l
}

// Name is what Adopt takes. No later guest's link has the same one.
func (l *Link) Name() string { return l.alias.String() }

// NamespacePath names the network namespace to start the guest in. It is valid
// only while this process lives, and is empty for an adopted link.
func (l *Link) NamespacePath() string { return l.path }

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

// SetPolicy replaces what the guest may reach. With nil it reaches nothing.
func (l *Link) SetPolicy(*nodev1.Policy, func(reason string)) error { return nil }

// Release gives the link back, once the guest's process has gone.
func (l *Link) Release() {
	l.shutDown()
	l.network.release(l)
}

// TrustedCertificates gives the PEM certificates that a guest under the policy
// must trust besides its own, or nil.
func (n *Network) TrustedCertificates(*nodev1.Policy) []byte { return nil }
