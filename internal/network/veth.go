package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Saved guests remember these, so they must never change.
var (
	nodeAddr  = netip.MustParseAddr("169.254.77.1")
	guestAddr = netip.MustParseAddr("169.254.77.2")
	nodeMAC   = net.HardwareAddr{0x02, 0, 169, 254, 77, 1}
	guestMAC  = net.HardwareAddr{0x02, 0, 169, 254, 77, 2}
)

const (
	guestDevice = "eth0"
	// Two segments fill one 64 KiB offloaded packet.
	mtu = 32000
)

var guestSysctls = map[string]string{
	"ipv4/ip_forward":                "0",
	"ipv6/conf/default/disable_ipv6": "1",
}

// aliasNumber gives an address of 240.0.0.0/5, which no real host has.
func aliasNumber(serial uint32) netip.Addr {
	var addr [4]byte
	binary.BigEndian.PutUint32(addr[:], 240<<24|serial%(1<<27))
	return netip.AddrFrom4(addr)
}

// veth is the kernel's part of a link.
type veth struct {
	// Of the hub's end, whose device group holds the alias for the filter to read.
	index int
	alias netip.Addr
	// The guest's end lies here. There is no mount, because the engine copies the
	// mount table for each guest: this handle and the guest's process keep the
	// namespace alive. An adopted link has no handle.
	ns         netns.NsHandle
	guestIndex int
}

func (h *hub) newVeth(alias netip.Addr) (*veth, error) {
	ns, err := newNamespace(guestSysctls)
	if err != nil {
		return nil, err
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name = fmt.Sprintf("link%x", alias.AsSlice())
	attrs.MTU, attrs.HardwareAddr = mtu, nodeMAC
	attrs.NumRxQueues, attrs.NumTxQueues = 1, 1
	pair := netlink.NewVeth(attrs)
	pair.PeerName, pair.PeerHardwareAddr, pair.PeerNamespace = guestDevice, guestMAC, netlink.NsFd(ns)

	v := &veth{ns: ns}
	if err = h.netlink.LinkAdd(pair); err == nil {
		v.index = pair.Index
		// Without ARP a guest cannot fill the neighbour table, which the host shares.
		err = errors.Join(h.netlink.LinkSetARPOff(pair), h.netlink.LinkSetUp(pair),
			h.netlink.NeighSet(neighbour(v.index, guestAddr, guestMAC)), v.raiseGuestEnd(), h.name(v, alias))
	}
	if err == nil {
		// The hub's end drops packets until the kernel has noticed its carrier. Asking hurries that.
		_, err = h.netlink.LinkByIndex(v.index)
	}
	if err != nil {
		v.abandon()
		return nil, err
	}
	return v, nil
}

// renew makes a used link as good as new.
func (h *hub) renew(v *veth, alias netip.Addr) error {
	if !v.ns.IsOpen() {
		return errors.New("an adopted link cannot be reused")
	}
	if err := h.netlink.RouteDel(v.route()); err != nil {
		return err
	}
	return h.name(v, alias)
}

// name gives a link its alias.
func (h *hub) name(v *veth, alias netip.Addr) error {
	v.alias = alias
	return errors.Join(
		h.netlink.LinkSetGroup(device(v.index), int(binary.NativeEndian.Uint32(alias.AsSlice()))),
		h.netlink.RouteAdd(v.route()))
}

// raiseGuestEnd gives that end no address: the guest's own kernel answers there.
func (v *veth) raiseGuestEnd() error {
	guest, err := netlink.NewHandleAt(v.ns, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer guest.Close()
	eth, err := guest.LinkByName(guestDevice)
	if err != nil {
		return err
	}
	v.guestIndex = eth.Attrs().Index
	return guest.LinkSetUp(eth)
}

// veths lists the links that the hub has.
func (h *hub) veths() (map[netip.Addr]*veth, error) {
	devices, err := h.netlink.LinkList()
	// The links that died with the last process may be vanishing just now.
	for errors.Is(err, netlink.ErrDumpInterrupted) {
		devices, err = h.netlink.LinkList()
	}
	if err != nil {
		return nil, fmt.Errorf("listing links: %w", err)
	}
	found := map[netip.Addr]*veth{}
	for _, d := range devices {
		if d.Type() == "veth" {
			alias := netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, d.Attrs().Group)))
			found[alias] = &veth{index: d.Attrs().Index, alias: alias, ns: netns.None()}
		}
	}
	return found, nil
}

// destroy removes a link even if some process is still in its namespace.
func (h *hub) destroy(v *veth) {
	// This fails only if the link has gone by itself.
	_ = h.netlink.LinkDel(device(v.index))
}

// abandon leaves a link to the kernel, which removes it once no process is in
// its namespace. That happens in batches, and so is much faster than destroy.
func (v *veth) abandon() {
	if v.ns.IsOpen() {
		_ = v.ns.Close()
	}
}

func (v *veth) route() *netlink.Route {
	return &netlink.Route{LinkIndex: v.index, Dst: ipNet(v.alias, 32), Src: nodeAddr.AsSlice(), Scope: netlink.SCOPE_LINK}
}

// Permanent entries need no ARP and do not count against the table's limits.
func neighbour(index int, addr netip.Addr, mac net.HardwareAddr) *netlink.Neigh {
	return &netlink.Neigh{LinkIndex: index, IP: addr.AsSlice(), HardwareAddr: mac, State: netlink.NUD_PERMANENT}
}
