// Package sentry adds to gVisor's kernel what it lacks for Hutch: a limit on
// memory that costs a process rather than the sandbox, and a limit on tasks.
//
// It runs inside the sentry, under its seccomp filter, and so holds while the
// server is down. It works by wrapping entries of the exported system call
// table, and keeps no state that a checkpoint would need.
package sentry

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	_ "gvisor.dev/gvisor/pkg/sentry/syscalls/linux" // Registers the table.

	"hutch/internal/engine/order"
)

// LimitsAnnotation holds order.Limits, as JSON, in a guest's OCI spec.
const LimitsAnnotation = "hutch.limits"

// console is this process's own copy of the guest's output. The server takes
// its end of file to mean that the guest is gone.
var console *os.File

// Prepare reads the guest's limits and installs the wrappers. It must run
// before the sentry parses os.Args. A guest with no limits is left as it is.
func Prepare() error {
	limits, ok, err := readLimits()
	if err != nil || !ok {
		return err
	}
	stdout, err := strconv.Atoi(flagValues("stdio-fds")[1])
	if err != nil {
		return err
	}
	if stdout, err = unix.FcntlInt(uintptr(stdout), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	console = os.NewFile(uintptr(stdout), "console")

	// runsc reports the host's memory to a guest whose cgroup it did not make.
	os.Args[slices.Index(os.Args, "--total-memory")+1] = strconv.FormatInt(limits.MemoryBytes, 10)

	calls, _ := kernel.LookupSyscallTable(abi.Linux, arch.Host)
	limitTasks(calls, limits.Tasks)
	limitMemory(calls, limits.MemoryBytes)
	reportCutConnections(calls)
	calls.Init()
	return nil
}

func readLimits() (limits order.Limits, ok bool, err error) {
	fd, err := strconv.Atoi(flagValues("spec-fd")[0])
	if err != nil {
		return limits, false, err
	}
	// A copy, because closing the file must not close the sentry's descriptor.
	if fd, err = unix.Dup(fd); err != nil {
		return limits, false, err
	}
	file := os.NewFile(uintptr(fd), "spec")
	defer file.Close()
	var spec specs.Spec
	if err := json.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&spec); err != nil {
		return limits, false, fmt.Errorf("reading the guest's spec: %w", err)
	}
	text, ok := spec.Annotations[LimitsAnnotation]
	if !ok {
		return limits, false, nil
	}
	return limits, true, json.Unmarshal([]byte(text), &limits)
}

// flagValues gives each value that runsc passed as --name=value.
func flagValues(name string) []string {
	var values []string
	for _, arg := range os.Args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

// report adds a line to the sandbox's log.
func report(format string, args ...any) {
	_, _ = fmt.Fprintf(console, order.KernelPrefix+format+"\n", args...)
}

// wrap replaces the named calls, where this architecture has them.
func wrap(calls *kernel.SyscallTable, around func(next kernel.SyscallFn) kernel.SyscallFn, names ...string) {
	for number, call := range calls.Table {
		if slices.Contains(names, call.Name) {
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

// isAgent reports whether the process is the guest's init.
func isAgent(k *kernel.Kernel, process *kernel.ThreadGroup) bool {
	return k.RootPIDNamespace().IDOfThreadGroup(process) == 1
}
