package sentry

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/eventfd"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"hutch/internal/engine/order"
)

// maxWaiting connections are kept for an agent that takes none, as in a listener's backlog.
const maxWaiting = 2048

// Door passes the server's connections to the agent. They are sockets of the host,
// so their bytes are spared the guest's network stack and the link.
type Door struct {
	mu      sync.Mutex
	waiting []*hostSocket
}

// Admit takes over the socket, and rings the agent's bell. It must not be called during a save.
func (d *Door) Admit(k *kernel.Kernel, socket int) {
	if !d.keep(socket) {
		return
	}
	// An agent that has no bell yet will look without being rung.
	if file := bellOf(k); file != nil {
		defer file.DecRef(k.SupervisorContext())
		if bell, ok := file.Impl().(*eventfd.EventFileDescription); ok {
			_ = bell.Signal(1) // One that is full has been rung.
		}
	}
}

func (d *Door) keep(fd int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.waiting) == maxWaiting {
		_ = unix.Close(fd)
		return false
	}
	socket, err := newHostSocket(fd)
	if err == nil {
		d.waiting = append(d.waiting, socket)
	}
	return err == nil
}

func bellOf(k *kernel.Kernel) (file *vfs.FileDescription) {
	if agent := k.RootPIDNamespace().TaskWithID(agentID); agent != nil {
		agent.WithMuLocked(func(t *kernel.Task) {
			if table := t.FDTable(); table != nil {
				file, _ = table.Get(order.BellFD)
			}
		})
	}
	return file
}

// offer lets the agent, and no other process, take a connection that waits.
func (d *Door) offer(calls *kernel.SyscallTable) {
	offerToAgent(calls, "lookup_dcookie", func(t *kernel.Task, _ arch.SyscallArguments) (uintptr, error) {
		fd, err := d.take(t)
		return uintptr(fd), err
	})
}

func (d *Door) take(t *kernel.Task) (int32, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.waiting) == 0 {
		return 0, linuxerr.EAGAIN
	}
	socket := d.waiting[0]
	d.waiting = slices.Delete(d.waiting, 0, 1)
	return socket.install(t)
}
