package sentry

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/kernel/pipe"
)

// pipeBlock is the largest buffer that glibc takes from a file's block size.
const pipeBlock = 8 << 10

// widenPipeBlocks halves the system calls of programs that print to a pipe or
// read from one, since they size their buffers by what fstat says.
func widenPipeBlocks(calls *kernel.SyscallTable) {
	resultIn := func(statArg int) func(kernel.SyscallFn) kernel.SyscallFn {
		return func(next kernel.SyscallFn) kernel.SyscallFn {
			return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
				result, control, err := next(t, number, args)
				if err != nil || !isPipe(t, args[0].Int()) {
					return result, control, err
				}
				var stat linux.Stat
				if _, err = stat.CopyIn(t, args[statArg].Pointer()); err == nil {
					stat.Blksize = pipeBlock
					_, err = stat.CopyOut(t, args[statArg].Pointer())
				}
				return result, control, err
			}
		}
	}
	wrap(calls, resultIn(1), "fstat")
	wrap(calls, resultIn(2), "newfstatat")
}

func isPipe(t *kernel.Task, fd int32) bool {
	file := t.GetFile(fd)
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	_, is := file.Impl().(*pipe.VFSPipeFD)
	return is
}
