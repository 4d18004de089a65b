package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const loopbackIndex = 1

var hubSysctls = map[string]string{
	"ipv4/ip_forward":                "0",
	"ipv6/conf/all/disable_ipv6":     "1",
	"ipv6/conf/default/disable_ipv6": "1",
	// The hub takes every address for its own, so a ping would always succeed.
	"ipv4/icmp_echo_ignore_all": "1",
	// Every UDP packet is to be refused at once, not just a few each second.
	"ipv4/icmp_ratemask": "0",
	// A link loses nothing and has no delay, so there is nothing to learn or pace.
	"ipv4/tcp_congestion_control":    "reno",
	"ipv4/tcp_no_metrics_save":       "1",
	"ipv4/tcp_slow_start_after_idle": "0",
}

// hub is the namespace that holds the node's end of every link. A mount keeps
// it alive from one process to the next.
type hub struct {
	path    string
	netlink *netlink.Handle

	// mu keeps ns, a bare descriptor, from being closed while it is in use.
	mu sync.RWMutex
	ns netns.NsHandle
}

func openHub(dir string) (*hub, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	h := &hub{path: filepath.Join(dir, "hub")}
	var stat unix.Statfs_t
	existed := unix.Statfs(h.path, &stat) == nil && stat.Type == unix.NSFS_MAGIC
	var err error
	if existed {
		h.ns, err = netns.GetFromPath(h.path)
	} else {
		h.ns, err = newMountedNamespace(h.path)
	}
	if err != nil {
		return nil, err
	}
	if err := h.configure(); err != nil {
		return nil, errors.Join(err, h.close(existed))
	}
	return h, nil
}

func newMountedNamespace(path string) (netns.NsHandle, error) {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return netns.None(), err
	}
	ns, err := newNamespace(hubSysctls)
	if err != nil {
		return ns, err
	}
	if err := unix.Mount(namespacePath(ns), path, "", unix.MS_BIND, ""); err != nil {
		return netns.None(), errors.Join(fmt.Errorf("mounting %s: %w", path, err), ns.Close())
	}
	return ns, nil
}

func (h *hub) configure() (err error) {
	if h.netlink, err = netlink.NewHandleAt(h.ns, unix.NETLINK_ROUTE); err != nil {
		return err
	}
	if err := h.netlink.LinkSetUp(device(loopbackIndex)); err != nil {
		return err
	}
	if err := h.netlink.AddrReplace(device(loopbackIndex), &netlink.Addr{IPNet: ipNet(nodeAddr, 32)}); err != nil {
		return err
	}
	// Whatever a guest addresses is delivered here. With no routing rules the
	// kernel searches its tables as one, so the routes to aliases still win.
	err = h.netlink.RouteReplace(&netlink.Route{
		Dst: ipNet(netip.IPv4Unspecified(), 0), LinkIndex: loopbackIndex,
		Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: unix.RT_TABLE_LOCAL,
	})
	if err != nil {
		return err
	}
	return installFilter(h.ns)
}

// dial connects to a guest by its alias.
func (h *hub) dial(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
	leave, err := visit(func() error {
		h.mu.RLock()
		defer h.mu.RUnlock()
		return netns.Set(h.ns)
	})
	if err != nil {
		return nil, err
	}
	defer leave()
	dialer := net.Dialer{
		// Probes would wake idle guests, and the node knows when one has gone.
		KeepAlive: -1,
		// The socket exists by now, so no thread need be tied up while it connects.
		Control: func(string, string, syscall.RawConn) error {
			leave()
			return nil
		},
	}
	return dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, to)
}

// close lets go of the hub. Unless it is kept, the kernel then removes it with
// all its links.
func (h *hub) close(keep bool) error {
	if h.netlink != nil {
		h.netlink.Close()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.ns.Close()
	if keep {
		return err
	}
	return errors.Join(err, unix.Unmount(h.path, unix.MNT_DETACH), os.Remove(h.path))
}

func device(index int) netlink.Link {
	return &netlink.Device{Index: index}
}

func ipNet(addr netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(bits, addr.BitLen())}
}
