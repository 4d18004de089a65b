package sentry

import (
	"runtime"
	"time"

	"golang.org/x/time/rate"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// guardNewFiles gives ENOSPC, like a disk that is out of inodes, once the
// kernel's records of files take half of the guest's memory. No kill would
// bring that memory back.
func (m *memoryLimit) guardNewFiles(calls *kernel.SyscallTable) {
	full := func() bool { return m.kernelHeap.Load()-kernelAllowance > m.limit/2 }
	recount := rate.Sometimes{Interval: time.Second}
	reports := rate.Sometimes{Interval: 10 * time.Second}
	checkRoom := func(*kernel.Task, arch.SyscallArguments) error {
		if !full() {
			return nil
		}
		// Files may have been deleted since the last collection.
		recount.Do(func() {
			runtime.GC()
			m.measureKernelHeap()
		})
		if !full() {
			return nil
		}
		reports.Do(func() {
			report("new file refused: the sandbox has too many files for its %d MiB of memory", m.limit>>20)
		})
		return linuxerr.ENOSPC
	}
	// An open that may create also opens what exists, such as /dev/null, so its
	// file is only known to be new if it fails without the flag.
	opening := func(flagsArg int) func(kernel.SyscallFn) kernel.SyscallFn {
		return func(next kernel.SyscallFn) kernel.SyscallFn {
			return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
				flags := args[flagsArg].Value
				if flags&linux.O_CREAT == 0 || checkRoom(t, args) == nil {
					return next(t, number, args)
				}
				if flags&linux.O_EXCL != 0 {
					return 0, nil, linuxerr.ENOSPC
				}
				args[flagsArg].Value &^= linux.O_CREAT
				fd, control, err := next(t, number, args)
				if linuxerr.Equals(linuxerr.ENOENT, err) {
					err = linuxerr.ENOSPC
				}
				return fd, control, err
			}
		}
	}
	wrap(calls, opening(1), "open")
	wrap(calls, opening(2), "openat")
	guard(calls, checkRoom, "creat", "mkdir", "mkdirat", "mknod", "mknodat", "symlink", "symlinkat", "link", "linkat")
}
