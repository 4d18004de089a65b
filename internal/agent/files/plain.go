package files

import (
	"errors"

	"golang.org/x/sys/unix"

	"hutch/internal/agent/batch"
)

// storePlain writes the usual file in few batches of system calls: it is all in the
// current chunk, and is new or replaces a plain one of the same account. For any
// other, and after any failure, it changes nothing and leaves the file to a draft.
func (u *upload) storePlain(who *actor, path string) (stored bool) {
	_ = who.do(func() error {
		// The files of one upload tend to be all new or all old.
		if stored = u.lastWasNew && createWhole(path, fileMode, u.data); stored {
			return nil
		}
		old := &glanceAt(path)[0]
		mode := old.stat.Mode & modeBits
		if u.lastWasNew = errors.Is(old.err, unix.ENOENT); u.lastWasNew {
			stored = createWhole(path, fileMode, u.data)
		} else if old.err == nil && old.bare && kind(&old.stat) == unix.S_IFREG && old.stat.Nlink == 1 && old.stat.Uid == who.UID && isPlainMode(mode) {
			stored = replaceWhole(path, mode, u.data)
		}
		return nil
	})
	return stored
}

func createWhole(path string, mode uint32, content []byte) bool {
	var calls batch.Batch
	open, write := calls.WriteFile(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|openFlags, mode, content)
	calls.Run()
	if _, err := open.Result(); err != nil {
		return false
	}
	if written, _ := write.Result(); written != len(content) {
		_ = unix.Unlink(path)
		return false
	}
	return true
}

func replaceWhole(path string, mode uint32, content []byte) bool {
	name := sibling(path, replacingDraftMark)
	if !createWhole(name, mode, content) {
		return false
	}
	if unix.Rename(name, path) != nil {
		_ = unix.Unlink(name)
		return false
	}
	return true
}
