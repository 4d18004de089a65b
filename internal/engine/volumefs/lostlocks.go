package volumefs

// A saved sandbox holds no locks on the host, yet its processes believe that they
// do. So whoever takes a file's lock exclusively leaves a new stamp on the file,
// and a restore keeps a lock only if it can take it again and finds the stamp
// that it saved. Otherwise the lock is lost, and the volume gives its holders EIO
// until they let it go: to the files it is as if they had crashed.

import (
	"crypto/rand"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/lock"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

const stampAttribute = "user.hutch.lock"

// releaseWait is how long the locks of the run that was saved may take to go.
const releaseWait = 100 * time.Millisecond

func (l *heldLock) stamp() error {
	var stamp [8]byte
	_, _ = rand.Read(stamp[:])
	return unix.Fsetxattr(l.fd, stampAttribute, stamp[:], 0)
}

func (l *heldLock) currentStamp() string {
	stamp, _ := getAttribute(l.fd, stampAttribute)
	return stamp
}

func (l *heldLock) lose() {
	l.lost = true
	closeFD(&l.fd)
}

func (l *heldLock) retake(deadline time.Time) bool {
	if l.lost || l.open() != nil {
		return false
	}
	for _, s := range l.spans {
		for l.take(s) != nil {
			if l.currentStamp() != l.savedStamp || time.Now().After(deadline) {
				return false
			}
			time.Sleep(longestRetry)
		}
	}
	return l.currentStamp() == l.savedStamp
}

func (fs *filesystem) retakeLocksLocked() {
	deadline := time.Now().Add(releaseWait)
	for _, l := range fs.locks {
		if !l.retake(deadline) {
			l.lose()
		}
	}
}

// claimLocksLocked makes this copy of the sandbox the only one that goes on with
// the exclusive locks that were saved.
func (fs *filesystem) claimLocksLocked() {
	for _, l := range fs.locks {
		if !l.lost && slices.ContainsFunc(l.spans, func(s span) bool { return s.exclusive }) && l.stamp() != nil {
			l.lose()
		}
	}
	fs.noteLostLocked()
}

func (fs *filesystem) noteLostLocked() {
	fs.anyLost.Store(slices.ContainsFunc(fs.locks, func(l *heldLock) bool { return l.lost }))
}

// holdsLostLock reports whether the calling process owns a lost lock, or has a
// descriptor that does.
func (fs *filesystem) holdsLostLock(ctx context.Context) bool {
	task := kernel.TaskFromContext(ctx)
	if task == nil || task.FDTable() == nil {
		return false
	}
	owners := map[lock.UniqueID]bool{}
	fs.lockMu.Lock()
	for _, l := range fs.locks {
		if l.lost {
			owners[l.owner] = true
		}
	}
	fs.lockMu.Unlock()
	holds := owners[task.FDTable()]
	task.FDTable().ForEach(ctx, func(_ int32, description *vfs.FileDescription, _ kernel.FDFlags) bool {
		holds = holds || owners[description]
		return !holds
	})
	return holds
}
