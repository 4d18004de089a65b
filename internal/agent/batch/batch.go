// Package batch makes several system calls for the price of one. In a guest, the
// switch to the kernel and back costs several times what the kernel then does.
//
// Hutch's engine takes an array of calls under the number of nfsservctl, which
// Linux has retired, and says how many it made. Any other is made the usual way.
package batch

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A call is laid out as engine/sentry reads it.
type call struct {
	number uintptr
	args   [4]uintptr
	// feeds is how many of the next calls take the result as their first argument.
	feeds  uintptr
	result uintptr
}

// A Batch is calls that are made in order, whether or not the earlier ones fail.
type Batch struct {
	calls []call
	// held keeps what the calls point to on the heap, where it does not move.
	held []unsafe.Pointer
}

// A Call gives its result once its batch has run.
type Call struct {
	batch *Batch
	index int
}

// Result is what the system call returned.
func (c Call) Result() (int, error) {
	result := int(c.batch.calls[c.index].result)
	if result < 0 {
		return -1, unix.Errno(-result)
	}
	return result, nil
}

// Err gives the first error of a batch that has run.
func (b *Batch) Err() error {
	for i := range b.calls {
		if _, err := (Call{b, i}).Result(); err != nil {
			return err
		}
	}
	return nil
}

// Run makes the calls on the goroutine's thread.
func (b *Batch) Run() {
	for left := b.calls; len(left) > 0; {
		made, _, errno := unix.Syscall(unix.SYS_NFSSERVCTL, uintptr(unsafe.Pointer(&left[0])), uintptr(len(left)), 0)
		if errno != 0 || made == 0 {
			runFirst(left)
			made = 1
		}
		left = left[made:]
	}
	b.held = nil
}

func runFirst(calls []call) {
	c := &calls[0]
	var errno unix.Errno
	if c.result, _, errno = unix.Syscall6(c.number, c.args[0], c.args[1], c.args[2], c.args[3], 0, 0); errno != 0 {
		c.result = -uintptr(errno)
	}
	for i := range c.feeds {
		calls[1+i].args[0] = c.result
	}
}

func (b *Batch) add(number uintptr, args ...uintptr) Call {
	c := call{number: number}
	copy(c.args[:], args)
	b.calls = append(b.calls, c)
	return Call{b, len(b.calls) - 1}
}

func address[T any](b *Batch, of *T) uintptr {
	b.held = append(b.held, unsafe.Pointer(of))
	return uintptr(unsafe.Pointer(of))
}

// path gives a null pointer, which the kernel refuses, for a path with a NUL in it.
func (b *Batch) path(path string) uintptr {
	text, _ := unix.BytePtrFromString(path)
	return address(b, text)
}

const workingDirectory = ^uintptr(-unix.AT_FDCWD - 1)

// Stat adds that call.
func (b *Batch) Stat(path string, stat *unix.Stat_t) {
	b.add(unix.SYS_NEWFSTATAT, workingDirectory, b.path(path), address(b, stat))
}

// Lstat adds that call.
func (b *Batch) Lstat(path string, stat *unix.Stat_t) Call {
	return b.add(unix.SYS_NEWFSTATAT, workingDirectory, b.path(path), address(b, stat), unix.AT_SYMLINK_NOFOLLOW)
}

// AttributesSize adds a listxattr with no buffer, which gives the size of the list.
func (b *Batch) AttributesSize(path string) Call {
	return b.add(unix.SYS_LISTXATTR, b.path(path))
}

// WriteFile adds an open, one write, which may fall short, and a close.
func (b *Batch) WriteFile(path string, flags int, mode uint32, content []byte) (open, write Call) {
	open = b.add(unix.SYS_OPENAT, workingDirectory, b.path(path), uintptr(flags), uintptr(mode))
	b.calls[open.index].feeds = 2
	write = b.add(unix.SYS_WRITE, 0, address(b, unsafe.SliceData(content)), uintptr(len(content)))
	b.add(unix.SYS_CLOSE)
	return open, write
}

// The library's forms of the next calls change every thread. These change one.

// SetGroups adds a setgroups.
func (b *Batch) SetGroups(groups []uint32) {
	b.add(unix.SYS_SETGROUPS, uintptr(len(groups)), address(b, unsafe.SliceData(groups)))
}

// SetGID sets the real and the effective group, and saves root's as the way back.
func (b *Batch) SetGID(gid uint32) {
	b.add(unix.SYS_SETRESGID, uintptr(gid), uintptr(gid), 0)
}

// SetUID does as SetGID for the user.
func (b *Batch) SetUID(uid uint32) {
	b.add(unix.SYS_SETRESUID, uintptr(uid), uintptr(uid), 0)
}
