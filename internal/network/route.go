package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"hutch/internal/gen/nodev1"
)

const (
	httpPort  = 80
	httpsPort = 443
	dnsPort   = 53
)

// placeholder is the address that a guest is given for a name that only a proxy
// can resolve. RFC 7600 sets it aside as a dummy.
var placeholder = netip.MustParseAddr("192.0.0.8")

var errDenied = errors.New("the sandbox's network policy denies it")

// route is the decision on one of a guest's connections.
type route struct {
	target
	// The Host or SNI that the guest sent, if that was looked at.
	name string
	// It passes because the policy lists the name, whatever its addresses are.
	listed bool
	// TLS ends here, so that headers can be set.
	intercept bool
	socks     *nodev1.SocksProxy
}

// needsName reports whether the route to an address may depend on the Host or SNI.
func (e *exit) needsName(p *policy, to netip.AddrPort) bool {
	if to.Port() != httpPort && to.Port() != httpsPort {
		return false
	}
	return e.proxy != nil || to.Addr() == placeholder ||
		to.Port() == httpsPort && len(p.spec.GetRules()) > 0 ||
		len(p.spec.GetAllowDomains()) > 0 && !p.allowsAddr(to.Addr())
}

// route decides where a connection that the guest aimed at an address really
// goes. The guest's word on a name never lends rights to an address of its
// choice: where the name counts, its addresses are looked up here.
func (e *exit) route(ctx context.Context, p *policy, to netip.AddrPort, name string) (*route, error) {
	addr := to.Addr()
	if addr != placeholder || name == "" {
		if err := e.guard.check(addr); err != nil {
			return nil, err
		}
	}
	r := &route{
		port: to.Port(), name: name, listed: p.listsDomain(name), socks: p.spec.GetProxy(),
		intercept: to.Port() == httpsPort && p.ruleFor(name) != nil,
	}
	var err error
	switch {
	case r.listed && r.socks != nil:
		r.host = name
	case r.listed:
		r.target, err = e.resolve(ctx, name, r.port)
	case addr == placeholder:
		if p.closed {
			return nil, errDenied
		}
		r.target, err = e.resolve(ctx, name, r.port)
	default:
		r.addrs = []netip.Addr{addr}
		if e.proxy != nil && name != "" && p.allowsAddr(addr) {
			// Company proxies filter by name, so tell them one that checks out.
			if named, err := e.resolve(ctx, name, r.port); err == nil && named.allowedBy(p) {
				r.target = named
			}
		}
	}
	if err == nil && !r.allowedBy(p) {
		err = errDenied
	}
	return r, err
}

func (t target) allowedBy(p *policy) bool {
	if len(t.addrs) == 0 {
		return !p.closed
	}
	return !slices.ContainsFunc(t.addrs, func(addr netip.Addr) bool { return !p.allowsAddr(addr) })
}

// allowedBy reports whether a connection may go on as it is under a policy.
func (r *route) allowedBy(p *policy) bool {
	return p != nil && proto.Equal(r.socks, p.spec.GetProxy()) &&
		r.intercept == (r.port == httpsPort && p.ruleFor(r.name) != nil) &&
		(r.host != "" && p.listsDomain(r.host) || r.target.allowedBy(p))
}

// describe names a connection in the sandbox's log.
func describe(to netip.AddrPort, name string) string {
	if name == "" {
		return "connection to " + to.String()
	}
	return fmt.Sprintf("connection to %s (%v)", name, to)
}
