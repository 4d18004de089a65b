// Package sentry adds to gVisor's kernel what it lacks for Hutch: a limit on
// memory that costs a process rather than the sandbox, a limit on tasks, a say
// in how the host schedules the guest, and a short way from the server to the agent.
//
// It runs inside the sentry, under its seccomp filter, and so holds while the
// server is down. It works by wrapping entries of the exported system call
// table, and a checkpoint needs nothing of it but the agent's open connections.
package sentry

import (
	"fmt"
	"slices"

	"gvisor.dev/gvisor/pkg/abi"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	_ "gvisor.dev/gvisor/pkg/sentry/syscalls/linux" // Registers the table.

	"hutch/internal/engine/order"
)

// Prepare installs the wrappers. It must run before the kernel starts. setBusy
// is told when the guest begins and ceases to want a processor all the time.
func Prepare(limits order.Limits, setBusy func(bool), spin func(Spinning), door *Door) (*Watch, error) {
	threads, err := newAffinity()
	if err != nil {
		return nil, err
	}
	together := &huddle{threads: threads, spin: spin}
	calls, _ := kernel.LookupSyscallTable(abi.Linux, arch.Host)
	limitTasks(calls, limits.Tasks)
	memory := limitMemory(calls, limits.MemoryBytes)
	reportCutConnections(calls)
	offerVolumes(calls)
	offerBatches(calls)
	door.offer(calls)
	lengthenNaps(calls)
	lengthenSleep(calls)
	widenPipeBlocks(calls)
	guard(calls, func(t *kernel.Task, _ arch.SyscallArguments) error {
		// Cheaper than isAgent, and a mistake costs only speed.
		together.noteCall(t.ThreadGroup().ID() == agentID)
		return nil
	})
	calls.Init()
	return &Watch{memory: memory, huddle: together, setBusy: setBusy}, nil
}

// report adds a line to the sandbox's log.
func report(format string, args ...any) {
	fmt.Printf(order.KernelPrefix+format+"\n", args...)
}

// wrap replaces the named calls, where this architecture has them, or all if none is named.
func wrap(calls *kernel.SyscallTable, around func(next kernel.SyscallFn) kernel.SyscallFn, names ...string) {
	for number, call := range calls.Table {
		if len(names) == 0 || slices.Contains(names, call.Name) {
			call.Fn = around(call.Fn)
			calls.Table[number] = call
		}
	}
}

// guard makes the named calls fail with the error that check gives, if any.
func guard(calls *kernel.SyscallTable, check func(*kernel.Task, arch.SyscallArguments) error, names ...string) {
	wrap(calls, func(next kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if err := check(t, args); err != nil {
				return 0, nil, err
			}
			return next(t, number, args)
		}
	}, names...)
}

const agentID = 1

// offerToAgent puts a call under the name of a retired one, which it stays for every other process.
func offerToAgent(calls *kernel.SyscallTable, name string, call func(*kernel.Task, arch.SyscallArguments) (uintptr, error)) {
	wrap(calls, func(retired kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if !isAgent(t.Kernel(), t.ThreadGroup()) {
				return retired(t, number, args)
			}
			result, err := call(t, args)
			return result, nil, err
		}
	}, name)
}

// isAgent reports whether the process is the guest's init.
func isAgent(k *kernel.Kernel, process *kernel.ThreadGroup) bool {
	return k.RootPIDNamespace().IDOfThreadGroup(process) == agentID
}
