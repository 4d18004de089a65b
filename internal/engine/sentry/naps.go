package sentry

import (
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// shortestNap is about how long a call that blocks holds up the agent's other work.
const shortestNap = 4 * time.Millisecond

// lengthenNaps slows the monitor thread of the agent's Go runtime. It would wake
// every 20 µs, and take each system call for one that blocks, since all are slow here.
func lengthenNaps(calls *kernel.SyscallTable) {
	wrap(calls, func(next kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if !isAgent(t.Kernel(), t.ThreadGroup()) {
				return next(t, number, args)
			}
			var nap linux.Timespec
			if _, err := nap.CopyIn(t, args[0].Pointer()); err != nil || nap.ToDuration() >= shortestNap {
				return next(t, number, args)
			}
			if _, err := t.BlockWithTimeout(nil, true, shortestNap); !linuxerr.Equals(linuxerr.ETIMEDOUT, err) {
				return 0, nil, linuxerr.EINTR
			}
			return 0, nil, nil
		}
	}, "nanosleep")
}
