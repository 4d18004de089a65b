package network

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ranges is a set of addresses.
type ranges []netip.Prefix

func (r ranges) contain(addr netip.Addr) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func mustRanges(prefixes ...string) (r ranges) {
	for _, p := range prefixes {
		r = append(r, netip.MustParsePrefix(p))
	}
	return r
}

var (
	// No setting opens these.
	reservedRanges = mustRanges(
		"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3",
		// Cloud metadata outside the link-local range: Oracle, Alibaba and Azure.
		"192.0.0.0/24", "100.100.100.200/32", "168.63.129.16/32",
	)
	privateRanges = mustRanges("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
)

// ErrBlocked marks an address that no policy can open.
var ErrBlocked = errors.New("sandboxes may not reach it")

// guard knows the addresses that are closed whatever a guest's policy says.
type guard struct {
	opened, blocked ranges
	host            *netlink.Handle
}

func newGuard(cfg Config) (*guard, error) {
	for _, p := range cfg.AllowPrivate {
		if !slices.ContainsFunc(privateRanges, p.Overlaps) {
			return nil, fmt.Errorf("cannot open %v to sandboxes: it is not within %v", p, privateRanges)
		}
	}
	host, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	return &guard{opened: cfg.AllowPrivate, blocked: cfg.Block, host: host}, err
}

func (g *guard) check(addr netip.Addr) error {
	if kind := g.closedAs(addr); kind != "" {
		return fmt.Errorf("%v is %s, and %w", addr, kind, ErrBlocked)
	}
	return nil
}

// closedAs says what kind of closed address this is, or gives "".
func (g *guard) closedAs(addr netip.Addr) string {
	switch {
	case !addr.Is4():
		return "not an IPv4 address"
	case reservedRanges.contain(addr):
		return "a loopback, link-local or reserved address"
	case privateRanges.contain(addr) && !g.opened.contain(addr):
		return "a private address"
	case g.blocked.contain(addr):
		return "blocked by the operator"
	case g.isHost(addr):
		return "the host's own address"
	default:
		return ""
	}
}

// isHost asks the kernel each time, because the host's addresses change.
func (g *guard) isHost(addr netip.Addr) bool {
	routes, err := g.host.RouteGet(addr.AsSlice())
	if err != nil {
		// An address with no route is not the host's, and a proxy may still reach it.
		return !errors.Is(err, unix.ENETUNREACH) && !errors.Is(err, unix.EHOSTUNREACH)
	}
	return slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Type != unix.RTN_UNICAST })
}
