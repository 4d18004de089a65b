package sentry

import (
	"time"

	"golang.org/x/time/rate"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"

	"hutch/internal/engine/order"
)

// limitTasks makes fork fail at the limit, for root too. The agent's own
// threads are always made, since Go ends a program that cannot have one, and
// it may start a few more commands, such as the one that ends a fork storm.
func limitTasks(calls *kernel.SyscallTable, limit int) {
	reports := rate.Sometimes{Interval: 10 * time.Second}
	guard(calls, func(t *kernel.Task, args arch.SyscallArguments) error {
		k := t.Kernel()
		tasks := k.RootPIDNamespace().NumTasks()
		if tasks < limit {
			return nil
		}
		if isAgent(k, t.ThreadGroup()) && (tasks < limit+order.SpareTasks || args[0].Uint64()&linux.CLONE_THREAD != 0) {
			return nil
		}
		reports.Do(func() { report("fork refused: the sandbox is at its limit of %d processes and threads", limit) })
		return linuxerr.EAGAIN
	}, "clone", "clone3", "fork", "vfork")
}
