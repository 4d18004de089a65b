package engine

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"hutch/internal/engine/order"
)

// inFlight is what a connection holds in each direction; Linux doubles what it is asked for.
// Unread replies count against the guest's cgroup, so a thousand must fit in its margin.
const inFlight = 512 << 10

// Connect gives a connection to the guest's agent that does not cross the link.
// It waits for nothing: if the guest never takes its end, that is closed.
func (g *Guest) Connect() (net.Conn, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	own := os.NewFile(uintptr(ends[0]), "agent")
	defer own.Close()
	defer unix.Close(ends[1])
	for _, end := range ends {
		// A host that refuses leaves the usual size, which is only slower.
		_ = unix.SetsockoptInt(end, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, inFlight/2)
	}
	err = g.atOrders(func(address *net.UnixAddr) error {
		orders, err := net.DialUnix(address.Net, nil, address)
		if err != nil {
			return err
		}
		return errors.Join(send(orders, order.Order{Verb: order.Connect}, ends[1:]), orders.Close())
	})
	if err != nil {
		return nil, err
	}
	return net.FileConn(own)
}
