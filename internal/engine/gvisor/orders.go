package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/unet"

	"hutch/internal/engine/order"
)

// listener takes orders with only the system calls that the filter allows.
// It waits in Go's poller, so that an idle guest has no thread for it.
type listener struct {
	socket syscall.RawConn
}

func listen() (*listener, error) {
	if err := unix.SetNonblock(order.ListenerFD, true); err != nil {
		return nil, err
	}
	socket, err := os.NewFile(order.ListenerFD, "orders").SyscallConn()
	return &listener{socket}, err
}

// request is an order that is being carried out.
type request struct {
	order.Order
	conn *unet.Socket
	// sockets came with the order.
	sockets []int
	// asking is held for each exchange, since memory and disk are saved side by side.
	asking sync.Mutex
	// outcome is the last reply.
	outcome order.Reply
}

// next passes over connections that a server left without an order.
func (l *listener) next() (*request, error) {
	for {
		var fd int
		var acceptErr error
		err := l.socket.Read(func(socket uintptr) bool {
			fd, _, acceptErr = unix.Accept4(int(socket), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
			return !errors.Is(acceptErr, unix.EAGAIN)
		})
		if err := errors.Join(err, acceptErr); err != nil {
			return nil, err
		}
		r := &request{}
		if r.conn, err = unet.NewSocket(fd); err != nil {
			return nil, err
		}
		if r.sockets, err = r.receive(&r.Order); err == nil {
			return r, nil
		}
		_ = r.conn.Close()
	}
}

func (r *request) receive(message any) (fds []int, err error) {
	if fds, err = r.receiveOnce(message); errors.Is(err, io.EOF) {
		return r.receiveOnce(message)
	}
	return fds, err
}

func (r *request) receiveOnce(message any) (fds []int, err error) {
	packet, reader := make([]byte, order.MaxPacket), r.conn.Reader(true)
	reader.EnableFDs(order.MaxFiles)
	size, err := reader.ReadVec([][]byte{packet})
	if err != nil {
		return nil, err
	}
	if fds, err = reader.ExtractFDs(); err != nil {
		return nil, err
	}
	return fds, json.Unmarshal(packet[:size], message)
}

func (r *request) send(reply order.Reply) error {
	packet, err := json.Marshal(reply)
	if err == nil {
		_, err = r.conn.Write(packet)
	}
	return err
}

// files maps names to descriptors, which whoever takes them must close.
type files map[string]int

// take gives nil for a file that did not come.
func (f files) take(name string) *os.File {
	fd, ok := f[name]
	if !ok {
		return nil
	}
	delete(f, name)
	return os.NewFile(uintptr(fd), name)
}

func (f files) takeFD(name string) int {
	defer delete(f, name)
	return f[name]
}

func (f files) closeRest() {
	for _, fd := range f {
		_ = unix.Close(fd)
	}
}

// files asks the server for files, and gives those that exist.
func (r *request) files(names ...string) (files, error) {
	r.asking.Lock()
	defer r.asking.Unlock()
	if err := r.send(order.Reply{Wants: names}); err != nil {
		return nil, err
	}
	var grant order.Grant
	fds, err := r.receive(&grant)
	if err != nil {
		return nil, err
	}
	if len(fds) != len(grant.Names) {
		return nil, fmt.Errorf("%d files came for %d names", len(fds), len(grant.Names))
	}
	granted := files{}
	for i, name := range grant.Names {
		granted[name] = fds[i]
	}
	return granted, nil
}

// finish tells the outcome to the server, which may have crashed meanwhile.
func (r *request) finish(err error) {
	if err != nil {
		r.outcome.Error = fmt.Sprintf("%.2000s", err.Error())
	}
	_ = r.send(r.outcome)
	_ = r.conn.Close()
}
