package sentry

import (
	gocontext "context"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fdnotifier"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/state"
	"gvisor.dev/gvisor/pkg/usermem"
	"gvisor.dev/gvisor/pkg/waiter"
)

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

// newHostSocket takes over the descriptor, even if it fails.
func newHostSocket(fd int) (s *hostSocket, err error) {
	s = &hostSocket{}
	s.host, err = newHostEnd(fd, s.waiters.Notify)
	return s, err
}

// install gives the socket to a task, or else closes it.
func (s *hostSocket) install(t *kernel.Task) (fd int32, err error) {
	at := t.Kernel().VFS().NewAnonVirtualDentry("[server]")
	defer at.DecRef(t)
	options := &vfs.FileDescriptionOptions{UseDentryMetadata: true, DenyPRead: true, DenyPWrite: true, DenySpliceIn: true}
	if err := s.file.Init(s, linux.O_RDWR|linux.O_NONBLOCK, t.Credentials(), at.Mount(), at.Dentry(), options); err != nil {
		s.Release(t)
		return 0, err
	}
	defer s.file.DecRef(t)
	return t.NewFDFrom(0, &s.file, kernel.FDFlags{CloseOnExec: true})
}

func (s *hostSocket) Release(context.Context) {
	if s.host != nil {
		s.host.close()
	}
}

func (s *hostSocket) Read(ctx context.Context, to usermem.IOSequence, _ vfs.ReadOptions) (int64, error) {
	if s.host == nil {
		return 0, linuxerr.ECONNRESET
	}
	n, err := to.CopyOutFrom(ctx, s.host)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (s *hostSocket) Write(ctx context.Context, from usermem.IOSequence, _ vfs.WriteOptions) (int64, error) {
	if s.host == nil {
		return 0, linuxerr.ECONNRESET
	}
	return from.CopyInTo(ctx, s.host)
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
