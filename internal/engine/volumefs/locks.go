package volumefs

import (
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/lock"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// heldLock is all that one owner has locked of one file. It is a lock of the
// host, on a descriptor of its own, so it binds every sandbox and ends with this one.
type heldLock struct {
	owner  lock.UniqueID
	dentry *dentry
	// flock marks the kind that flock(2) takes, as against fcntl(2).
	flock bool
	spans []span
	fd    int

	savedStamp string
	// lost marks a lock that the owner believes it has, though a restore could not take it again.
	lost bool
}

var wholeFile = span{end: lock.LockEOF}

// A lock on the host cannot be waited for, since the wait could not be saved.
const firstRetry, longestRetry = 100 * time.Microsecond, 10 * time.Millisecond

func hostRange(s span, kind int16) *unix.Flock_t {
	r := &unix.Flock_t{Type: kind, Start: int64(s.start)}
	if s.end <= math.MaxInt64 {
		r.Len = int64(s.end - s.start)
	}
	return r
}

func (s span) kind() int16 {
	if s.exclusive {
		return unix.F_WRLCK
	}
	return unix.F_RDLCK
}

func (l *heldLock) open() (err error) {
	flags := unix.O_RDWR
	if l.dentry.isDir() {
		flags = unix.O_RDONLY
	}
	l.fd, err = reopen(l.dentry.fd, flags)
	return err
}

// take gives EAGAIN if another owner is in the way.
func (l *heldLock) take(s span) error {
	switch {
	case !l.flock:
		return unix.FcntlFlock(uintptr(l.fd), unix.F_OFD_SETLK, hostRange(s, s.kind()))
	case s.exclusive:
		return unix.Flock(l.fd, unix.LOCK_EX|unix.LOCK_NB)
	default:
		return unix.Flock(l.fd, unix.LOCK_SH|unix.LOCK_NB)
	}
}

func (f *file) heldLocked(owner lock.UniqueID, flock bool) *heldLock {
	for _, l := range f.dentry.fs.locks {
		if l.owner == owner && l.flock == flock && l.dentry.id == f.dentry.id {
			return l
		}
	}
	return nil
}

func (f *file) lock(ctx context.Context, owner lock.UniqueID, flock bool, s span, block bool) error {
	for retry := firstRetry; ; retry = min(2*retry, longestRetry) {
		err := f.tryLock(ctx, owner, flock, s)
		if !errors.Is(err, unix.EAGAIN) {
			return err
		}
		if !block {
			return linuxerr.ErrWouldBlock
		}
		if _, err := kernel.TaskFromContext(ctx).BlockWithTimeout(nil, true, retry); !linuxerr.Equals(linuxerr.ETIMEDOUT, err) {
			return linuxerr.ERESTARTSYS
		}
	}
}

func (f *file) tryLock(ctx context.Context, owner lock.UniqueID, flock bool, s span) error {
	if err := f.enter(ctx); err != nil {
		return err
	}
	fs := f.dentry.fs
	fs.lockMu.Lock()
	l := f.heldLocked(owner, flock)
	if l == nil {
		l = &heldLock{owner: owner, dentry: f.dentry, flock: flock}
		if checkRoom() != nil || l.open() != nil {
			fs.lockMu.Unlock()
			return linuxerr.ENOLCK
		}
		f.dentry.IncRef()
		fs.locks = append(fs.locks, l)
	}
	defer fs.finishChange(ctx, l)
	if l.lost {
		return linuxerr.EIO
	}
	if err := l.take(s); err != nil {
		if flock {
			l.spans = nil // A conversion gives up the old lock first.
		}
		return err
	}
	if s.exclusive && l.stamp() != nil {
		l.release(s)
		return linuxerr.ENOLCK
	}
	l.spans = append(without(l.spans, s), s)
	return nil
}

func (l *heldLock) release(s span) {
	l.spans = without(l.spans, s)
	if len(l.spans) > 0 && l.fd != noFD {
		_ = unix.FcntlFlock(uintptr(l.fd), unix.F_OFD_SETLK, hostRange(s, unix.F_UNLCK))
	}
}

// finishChange unlocks lockMu, and drops l if nothing is left of it.
func (fs *filesystem) finishChange(ctx context.Context, l *heldLock) {
	if len(l.spans) == 0 {
		closeFD(&l.fd)
		fs.locks = slices.DeleteFunc(fs.locks, func(other *heldLock) bool { return other == l })
		fs.noteLostLocked()
		defer l.dentry.DecRef(ctx)
	}
	fs.lockMu.Unlock()
}

func (f *file) unlock(ctx context.Context, owner lock.UniqueID, flock bool, s span) error {
	fs := f.dentry.fs
	fs.lockMu.Lock()
	l := f.heldLocked(owner, flock)
	if l == nil {
		fs.lockMu.Unlock()
		return nil
	}
	l.release(s)
	fs.finishChange(ctx, l)
	return nil
}

// SupportsLocks implements vfs.FileDescriptionImpl.
func (*file) SupportsLocks() bool { return true }

// LockBSD implements vfs.FileDescriptionImpl.
func (f *file) LockBSD(ctx context.Context, owner lock.UniqueID, _ int32, kind lock.LockType, block bool) error {
	return f.lock(ctx, owner, true, span{end: lock.LockEOF, exclusive: kind == lock.WriteLock}, block)
}

// UnlockBSD implements vfs.FileDescriptionImpl.
func (f *file) UnlockBSD(ctx context.Context, owner lock.UniqueID) error {
	return f.unlock(ctx, owner, true, wholeFile)
}

// LockPOSIX implements vfs.FileDescriptionImpl.
func (f *file) LockPOSIX(ctx context.Context, owner lock.UniqueID, _ int32, kind lock.LockType, r lock.LockRange, block bool) error {
	return f.lock(ctx, owner, false, span{r.Start, r.End, kind == lock.WriteLock}, block)
}

// UnlockPOSIX implements vfs.FileDescriptionImpl.
func (f *file) UnlockPOSIX(ctx context.Context, owner lock.UniqueID, r lock.LockRange) error {
	return f.unlock(ctx, owner, false, span{start: r.Start, end: r.End})
}

// TestPOSIX implements vfs.FileDescriptionImpl. It names no process, as for an OFD lock.
func (f *file) TestPOSIX(ctx context.Context, owner lock.UniqueID, kind lock.LockType, r lock.LockRange) (linux.Flock, error) {
	if err := f.enter(ctx); err != nil {
		return linux.Flock{}, err
	}
	f.dentry.fs.lockMu.Lock()
	defer f.dentry.fs.lockMu.Unlock()
	// The owner's own locks are not in its way.
	fd := f.fd
	if l := f.heldLocked(owner, false); l != nil && !l.lost {
		fd = l.fd
	}
	s := span{r.Start, r.End, kind == lock.WriteLock}
	found := hostRange(s, s.kind())
	err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, found)
	return linux.Flock{Type: found.Type, Start: found.Start, Len: found.Len, PID: found.Pid}, err
}
