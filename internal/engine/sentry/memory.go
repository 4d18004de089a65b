package sentry

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

const (
	watchInterval = 20 * time.Millisecond
	// idleChecks is how long the watch goes on after the guest last ran.
	idleChecks = 8
	// kernelAllowance is the kernel's own heap that the guest is not charged for.
	kernelAllowance = 128 << 20
)

// memoryLimit is the guest's out-of-memory killer. Page faults cannot be
// intercepted, so it looks at the memory in use while the guest runs, and the
// host's cgroup leaves room for what a process takes between two looks.
type memoryLimit struct {
	limit int64

	// watching is set from a system call until the guest has gone idle. A guest
	// only wakes by returning from a call, so an idle one costs nothing.
	watching atomic.Bool
	// kernelHeap is the live heap at the last look: files, pipes, sockets.
	kernelHeap atomic.Int64
	// promised is what the large calls that are under way may still take.
	promised atomic.Int64

	mu     sync.Mutex
	victim *kernel.ThreadGroup // The last process killed.
}

func limitMemory(calls *kernel.SyscallTable, limit int64) {
	m := &memoryLimit{limit: limit}
	debug.SetMemoryLimit(limit + 2*kernelAllowance)
	m.guardLargeCalls(calls)
	m.guardNewFiles(calls)
	for number, call := range calls.Table {
		next := call.Fn
		call.Fn = func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			result, control, err := next(t, number, args)
			if !m.watching.Load() && !m.watching.Swap(true) {
				go m.watch(t.Kernel())
			}
			return result, control, err
		}
		calls.Table[number] = call
	}
}

// used is the memory that the guest is charged for.
func (m *memoryLimit) used(k *kernel.Kernel) int64 {
	pages, _ := k.MemoryFile().TotalUsage() // An fstat of an open file.
	return int64(pages) + max(0, m.kernelHeap.Load()-kernelAllowance)
}

func (m *memoryLimit) measureKernelHeap() {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	m.kernelHeap.Store(int64(heap[0].Value.Uint64()))
}

// watch looks at memory until the guest has been idle for a while.
func (m *memoryLimit) watch(k *kernel.Kernel) {
	var trend usageTrend
	for {
		m.watchWhileBusy(k, &trend)
		// This clock only moves while a task runs. One may have woken just
		// before the flag fell, and then make no further call.
		clock := k.CPUClockNow()
		m.watching.Store(false)
		time.Sleep(idleChecks * watchInterval)
		if k.CPUClockNow() == clock || m.watching.Swap(true) {
			return
		}
	}
}

func (m *memoryLimit) watchWhileBusy(k *kernel.Kernel, trend *usageTrend) {
	clock := k.CPUClockNow()
	for idle := 0; idle < idleChecks; idle++ {
		time.Sleep(watchInterval)
		now := k.CPUClockNow()
		// A save touches pages that the guest does not use.
		if k.IsPaused() || now == clock && !trend.over(m.limit) {
			continue
		}
		if now != clock {
			clock, idle = now, 0
		}
		m.measureKernelHeap()
		if trend.calls(m.used(k), m.limit, m.victimHoldsMemory()) {
			m.killGreediest(k)
		}
	}
}

func (m *memoryLimit) victimHoldsMemory() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.victim != nil && residentBytes(m.victim) > 0
}

func (m *memoryLimit) killGreediest(k *kernel.Kernel) {
	if m.kernelHeap.Load() > kernelAllowance {
		// The figure dates from the last collection.
		runtime.GC()
		if m.measureKernelHeap(); m.used(k) <= m.limit {
			return
		}
	}
	m.mu.Lock()
	dying := m.victim
	m.mu.Unlock()
	var greediest *kernel.ThreadGroup
	var most int64
	for _, process := range k.RootPIDNamespace().ThreadGroups() {
		if size := residentBytes(process); size > most && process != dying && !isAgent(k, process) {
			greediest, most = process, size
		}
	}
	if greediest != nil {
		m.noteVictim(k, greediest)
		// This waits for a save that is under way, and fails only if the process is gone.
		_ = k.SendExternalSignalThreadGroup(greediest, kernel.SignalInfoPriv(linux.SIGKILL))
	}
}

func (m *memoryLimit) noteVictim(k *kernel.Kernel, process *kernel.ThreadGroup) {
	m.mu.Lock()
	m.victim = process
	m.mu.Unlock()
	report("out of memory: killed process %d (%q); the sandbox's limit is %d MiB",
		k.RootPIDNamespace().IDOfThreadGroup(process), process.Leader().Name(), m.limit>>20)
}

// residentBytes is the memory that a process has mapped in, or 0 once it has exited.
func residentBytes(process *kernel.ThreadGroup) (size int64) {
	// The leader may have exited before the other threads.
	process.ForEachTask(func(t *kernel.Task) bool {
		t.WithMuLocked(func(t *kernel.Task) {
			if memory := t.MemoryManager(); memory != nil {
				size = int64(memory.ResidentSetSize())
			}
		})
		return size == 0
	})
	return size
}
