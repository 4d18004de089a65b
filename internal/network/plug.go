package network

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// Plug is the guest's end of a link.
type Plug struct {
	// Socket is a packet socket with virtio headers. It keeps the link alive.
	Socket    *os.File
	Addresses Addresses
}

// Addresses is how a guest must set up its end.
type Addresses struct {
	Address    netip.Prefix
	MAC        []byte
	Gateway    netip.Addr
	GatewayMAC []byte
	MTU        int
}

// socketBuffer holds a burst at full speed, since the link has no other queue.
const socketBuffer = 4 << 20

// InNamespace runs a function in a namespace that has nothing but the guest's end of a link from Acquire.
func (l *Link) InNamespace(do func() error) error { return inside(l.veth.ns, do) }

// Plug opens the guest's end of a link from Acquire.
func (l *Link) Plug() (Plug, error) {
	plug := Plug{Addresses: Addresses{Address: netip.PrefixFrom(guestAddr, 30), MAC: guestMAC, Gateway: nodeAddr, GatewayMAC: nodeMAC, MTU: mtu}}
	var fd int
	err := l.InNamespace(func() (err error) {
		// With a protocol, the socket would be bound twice, which waits for the kernel's RCU.
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return plug, err
	}
	plug.Socket = os.NewFile(uintptr(fd), "link")
	everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, socketBuffer),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, socketBuffer),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everything, Ifindex: l.veth.guestIndex}))
	if err != nil {
		return plug, errors.Join(err, plug.Socket.Close())
	}
	return plug, nil
}
