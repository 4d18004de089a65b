package sentry

import (
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

const (
	// shortestNap is about how long a call that blocks holds up the agent's other work.
	shortestNap = 4 * time.Millisecond
	// idleSleep is how long Go's monitor thread sleeps in a program with nothing to do.
	idleSleep = time.Minute
	// smallAgent has no garbage that is worth a collection. A new one maps 23 MiB.
	smallAgent = 32 << 20
)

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

// lengthenSleep keeps that thread from waking an idle guest. It wakes only to see
// whether a collection of garbage is due, and any work wakes it too.
func lengthenSleep(calls *kernel.SyscallTable) {
	const operationArg, timeoutArg = 1, 3
	wrap(calls, func(next kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if args[operationArg].Int() != linux.FUTEX_WAIT|linux.FUTEX_PRIVATE_FLAG || args[timeoutArg].Value == 0 || !isAgent(t.Kernel(), t.ThreadGroup()) {
				return next(t, number, args)
			}
			var timeout linux.Timespec
			if _, err := timeout.CopyIn(t, args[timeoutArg].Pointer()); err == nil && timeout.ToDuration() == idleSleep && residentBytes(t.ThreadGroup()) < smallAgent {
				args[timeoutArg].Value = 0
			}
			return next(t, number, args)
		}
	}, "futex")
}
