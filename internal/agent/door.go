package agent

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/engine/order"
)

// door accepts the connections that the node hands to the guest's kernel. Hutch's
// engine gives one for each call of lookup_dcookie, which Linux has retired.
type door struct {
	bell *os.File
}

func openDoor() (door, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return door{}, err
	}
	defer unix.Close(fd)
	if err := unix.Dup3(fd, order.BellFD, unix.O_CLOEXEC); err != nil {
		return door{}, err
	}
	return door{os.NewFile(order.BellFD, "bell")}, nil
}

func (d door) Accept() (net.Conn, error) {
	bell, err := d.bell.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd uintptr
	var errno syscall.Errno
	// Each ring is an edge to the poller, so the bell is never read.
	err = bell.Read(func(uintptr) bool {
		fd, _, errno = unix.RawSyscall(unix.SYS_LOOKUP_DCOOKIE, 0, 0, 0)
		return errno != unix.EAGAIN
	})
	if err != nil {
		return nil, err
	} else if errno != 0 {
		return nil, errno
	}
	return doorConn{os.NewFile(fd, "node")}, nil
}

func (d door) Close() error { return d.bell.Close() }
func (door) Addr() net.Addr { return &net.UnixAddr{} }

// stream is the part of a file that a connection has too.
type stream interface {
	Read([]byte) (int, error)
	Write([]byte) (int, error)
	Close() error
	SetDeadline(time.Time) error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

type doorConn struct{ stream }

// Read gives a timeout as a net.Error, or net/http would take it for a broken connection.
func (c doorConn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

func (doorConn) LocalAddr() net.Addr  { return &net.UnixAddr{} }
func (doorConn) RemoteAddr() net.Addr { return &net.UnixAddr{} }
