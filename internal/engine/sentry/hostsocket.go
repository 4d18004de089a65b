package sentry

import (
	gocontext "context"
	"errors"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fdnotifier"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/state"
	"gvisor.dev/gvisor/pkg/usermem"
	"gvisor.dev/gvisor/pkg/waiter"
)

const hangUpEvents = waiter.EventErr | waiter.EventHUp

// hostSocket is a guest's file that reads and writes a non-blocking socket of the host.
// gVisor's own kind cannot be saved. This one is reset by a restore.
type hostSocket struct {
	file vfs.FileDescription
	vfs.FileDescriptionDefaultImpl
	vfs.DentryMetadataFileDescriptionImpl
	vfs.NoLockFD
	waiters waiter.Queue

	// host is nil after a restore.
	host *hostEnd
}

// hostEnd passes the host's events on.
type hostEnd struct {
	fd                 int32
	events             waiter.Queue
	readable, writable waiter.Entry

	mu   sync.Mutex
	full bool
}

// newHostSocket takes over the descriptor, even if it fails.
func newHostSocket(t *kernel.Task, fd int) (*vfs.FileDescription, error) {
	s := &hostSocket{host: &hostEnd{fd: int32(fd)}}
	s.host.readable = waiter.NewFunctionEntry(waiter.ReadableEvents|hangUpEvents, s.waiters.Notify)
	s.host.writable = waiter.NewFunctionEntry(waiter.WritableEvents, s.waiters.Notify)
	s.host.events.EventRegister(&s.host.readable)
	if err := fdnotifier.AddFD(s.host.fd, &s.host.events); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	at := t.Kernel().VFS().NewAnonVirtualDentry("[server]")
	defer at.DecRef(t)
	options := &vfs.FileDescriptionOptions{UseDentryMetadata: true, DenyPRead: true, DenyPWrite: true, DenySpliceIn: true}
	if err := s.file.Init(s, linux.O_RDWR|linux.O_NONBLOCK, t.Credentials(), at.Mount(), at.Dentry(), options); err != nil {
		s.Release(t)
		return nil, err
	}
	return &s.file, nil
}

func (s *hostSocket) Release(context.Context) {
	if s.host != nil {
		fdnotifier.RemoveFD(s.host.fd)
		_ = unix.Close(int(s.host.fd))
	}
}

func (s *hostSocket) Read(ctx context.Context, to usermem.IOSequence, _ vfs.ReadOptions) (int64, error) {
	if s.host == nil {
		return 0, linuxerr.ECONNRESET
	}
	reader := hostfd.GetReadWriterAt(s.host.fd, -1, 0)
	defer hostfd.PutReadWriterAt(reader)
	n, err := to.CopyOutFrom(ctx, reader)
	if n > 0 {
		return n, nil
	}
	return 0, blockedOr(err)
}

func (s *hostSocket) Write(ctx context.Context, from usermem.IOSequence, _ vfs.WriteOptions) (int64, error) {
	if s.host == nil {
		return 0, linuxerr.ECONNRESET
	}
	writer := hostfd.GetReadWriterAt(s.host.fd, -1, 0)
	defer hostfd.PutReadWriterAt(writer)
	n, err := from.CopyInTo(ctx, writer)
	if err := s.host.noteFull(n < from.NumBytes()); err != nil {
		return n, err
	}
	return n, blockedOr(err)
}

func blockedOr(err error) error {
	if errors.Is(err, unix.EAGAIN) {
		return linuxerr.ErrWouldBlock
	}
	return err
}

// noteFull asks to hear of room only while there is none. The host tells of it after each of the server's reads.
func (h *hostEnd) noteFull(full bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if full == h.full {
		return nil
	}
	if h.full = full; full {
		h.events.EventRegister(&h.writable)
	} else {
		h.events.EventUnregister(&h.writable)
	}
	return fdnotifier.UpdateFD(h.fd)
}

func (s *hostSocket) Readiness(mask waiter.EventMask) waiter.EventMask {
	if s.host == nil {
		return mask & (waiter.ReadableEvents | waiter.WritableEvents | hangUpEvents)
	}
	return fdnotifier.NonBlockingPoll(s.host.fd, mask)
}

func (s *hostSocket) EventRegister(e *waiter.Entry) error {
	s.waiters.EventRegister(e)
	return nil
}

func (s *hostSocket) EventUnregister(e *waiter.Entry) { s.waiters.EventUnregister(e) }

func (*hostSocket) Epollable() bool { return true }

func init() { state.RegisterStruct(new(hostSocket)) }

func (*hostSocket) StateTypeName() string { return "sentry.hostSocket" }
func (*hostSocket) StateFields() []string { return []string{"file", "waiters"} }

func (s *hostSocket) StateSave(to state.Sink) {
	to.Save(0, &s.file)
	to.Save(1, &s.waiters)
}

func (s *hostSocket) StateLoad(_ gocontext.Context, from state.Source) {
	from.Load(0, &s.file)
	from.Load(1, &s.waiters)
}
