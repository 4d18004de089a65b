package sentry

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// kernelAllowance is the kernel's own heap that the guest is not charged for.
const kernelAllowance = 128 << 20

// memoryLimit is the guest's out-of-memory killer. Page faults cannot be
// intercepted, so it looks at the memory in use while the guest runs, and the
// host's cgroup leaves room for what a process takes between two looks.
type memoryLimit struct {
	limit int64
	// trend belongs to look.
	trend usageTrend

	// kernelHeap is the live heap at the last look: files, pipes, sockets.
	kernelHeap atomic.Int64
	// promised is what the large calls that are under way may still take.
	promised atomic.Int64

	mu     sync.Mutex
	victim *kernel.ThreadGroup // The last process killed.
}

func limitMemory(calls *kernel.SyscallTable, limit int64) *memoryLimit {
	m := &memoryLimit{limit: limit}
	debug.SetMemoryLimit(limit + 2*kernelAllowance)
	m.guardLargeCalls(calls)
	m.guardNewFiles(calls)
	return m
}

// used is the memory that the guest is charged for.
func (m *memoryLimit) used(k *kernel.Kernel) int64 {
	pages, _ := k.MemoryFile().TotalUsage() // An fstat of an open file.
	return int64(pages) + max(0, m.kernelHeap.Load()-kernelAllowance)
}

func (m *memoryLimit) measureKernelHeap() { m.kernelHeap.Store(Metric("/gc/heap/live:bytes")) }

// Metric reads one of the Go runtime's counts.
func Metric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// look kills a process if that is called for, and reports whether memory is over the limit.
func (m *memoryLimit) look(k *kernel.Kernel) (over bool) {
	// A save touches pages that the guest does not use.
	if k.IsPaused() {
		return false
	}
	m.measureKernelHeap()
	if m.trend.calls(m.used(k), m.limit, m.victimHoldsMemory()) {
		m.killGreediest(k)
	}
	return m.trend.over(m.limit)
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
