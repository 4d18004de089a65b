package sentry

import (
	"math"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// largeCall is the size from which one system call is weighed before it runs.
const largeCall = 16 << 20

// A demand gives the memory that a call would fill, or less if that is small.
type demand func(*kernel.Task, arch.SyscallArguments) int64

// guardLargeCalls kills a process before a call that would take the guest past
// its limit, because no signal stops such a call once it has begun.
func (m *memoryLimit) guardLargeCalls(calls *kernel.SyscallTable) {
	for _, rule := range []struct {
		demand demand
		names  []string
	}{
		{reading(transfer(2)), []string{"read", "pread64"}},
		{reading(vector), []string{"readv", "preadv", "preadv2"}},
		{storing(transfer(2)), []string{"write", "pwrite64"}},
		{storing(vector), []string{"writev", "pwritev", "pwritev2"}},
		{storing(length(3)), []string{"fallocate"}},
		{transfer(1), []string{"getrandom"}},
		{length(1), []string{"mlock", "mlock2"}},
		{populating, []string{"mmap"}},
	} {
		wrap(calls, m.weigh(rule.demand), rule.names...)
	}
}

func (m *memoryLimit) weigh(demand demand) func(kernel.SyscallFn) kernel.SyscallFn {
	return func(next kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			size := demand(t, args)
			if size < largeCall {
				return next(t, number, args)
			}
			// The call may reuse pages that its process has, so only the rest is
			// certain. It can overshoot by as much, and the watch deals with that.
			k := t.Kernel()
			promised := m.promised.Add(size)
			defer m.promised.Add(-size)
			held := int64(t.MemoryManager().ResidentSetSize())
			certain := max(size-held, promised-m.limit)
			if certain <= 0 || m.used(k)+certain <= m.limit || isAgent(k, t.ThreadGroup()) {
				return next(t, number, args)
			}
			m.noteVictim(k, t.ThreadGroup())
			_ = t.SendSignal(kernel.SignalInfoPriv(linux.SIGKILL)) // A running task takes it.
			return 0, nil, linuxerr.ENOMEM
		}
	}
}

func length(arg int) demand {
	return func(_ *kernel.Task, args arch.SyscallArguments) int64 {
		// The calls refuse lengths this large themselves.
		if size := args[arg].Uint64(); size < 1<<47 {
			return int64(size)
		}
		return 0
	}
}

// transfer is a length that Linux cuts to 2 GiB.
func transfer(arg int) demand {
	asked := length(arg)
	return func(t *kernel.Task, args arch.SyscallArguments) int64 { return min(asked(t, args), math.MaxInt32) }
}

func vector(t *kernel.Task, args arch.SyscallArguments) int64 {
	count := int(args[2].Int())
	if count < 0 || count > linux.UIO_MAXIOV {
		return 0
	}
	ranges, err := t.CopyInIovecs(args[1].Pointer(), count)
	if err != nil {
		return 0
	}
	return ranges.NumBytes()
}

func populating(t *kernel.Task, args arch.SyscallArguments) int64 {
	flags := args[3].Int()
	if flags&linux.MAP_ANONYMOUS == 0 || flags&(linux.MAP_POPULATE|linux.MAP_LOCKED) == 0 || args[2].Int() == linux.PROT_NONE {
		return 0
	}
	size, _ := hostarch.PageRoundUp(uint64(length(1)(t, args)))
	return int64(size)
}

// onFile narrows a large demand by what the call's file can give or take.
func onFile(asked demand, narrow func(*kernel.Task, *vfs.FileDescription, int64) int64) demand {
	return func(t *kernel.Task, args arch.SyscallArguments) int64 {
		size := asked(t, args)
		if size < largeCall {
			return size
		}
		file := t.GetFile(args[0].Int())
		if file == nil {
			return 0
		}
		defer file.DecRef(t)
		return narrow(t, file, size)
	}
}

// reading counts files and devices such as /dev/zero. A pipe, a socket or a
// terminal gives no more than its buffer holds.
func reading(asked demand) demand {
	return onFile(asked, func(t *kernel.Task, file *vfs.FileDescription, size int64) int64 {
		stat, err := file.Stat(t, vfs.StatOptions{Mask: linux.STATX_TYPE | linux.STATX_SIZE})
		const nullMinor = 3
		switch kind := linux.FileMode(stat.Mode).FileType(); {
		case err != nil:
			return 0
		case kind == linux.ModeRegular:
			offset, _ := file.Seek(t, 0, linux.SEEK_CUR) // Zero if it cannot seek.
			return min(size, int64(stat.Size)-offset)
		case kind == linux.ModeCharacterDevice && stat.RdevMajor == linux.MEM_MAJOR && stat.RdevMinor != nullMinor:
			return size
		}
		return 0
	})
}

// storing counts files in memory. One on a tmpfs with a size gets ENOSPC first.
func storing(asked demand) demand {
	return onFile(asked, func(t *kernel.Task, file *vfs.FileDescription, size int64) int64 {
		if file.Mount().Filesystem().FilesystemType().Name() != tmpfs.Name {
			return 0
		}
		space, err := file.StatFS(t)
		if err != nil || uint64(size) > space.BlocksFree*uint64(space.BlockSize) {
			return 0
		}
		return size
	})
}
