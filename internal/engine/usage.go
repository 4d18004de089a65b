package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Usage is what a guest takes of the host. It is read from outside, so it
// neither wakes the guest nor trusts it.
type Usage struct {
	CPU         time.Duration
	MemoryBytes int64
	CacheBytes  int64
	DiskBytes   int64
}

// meter remembers where a guest's kernel keeps its memory.
type meter struct {
	mu     sync.Mutex
	memory []string
	last   Usage
}

// Usage measures a guest that has started. One that has exited uses nothing.
func (g *Guest) Usage() Usage {
	m, group := &g.meter, g.record.Cgroup
	m.mu.Lock()
	defer m.mu.Unlock()
	cpu := group.cpuTime()
	// A guest that has hardly run has not changed, and most guests are idle.
	if len(m.memory) > 0 && cpu-m.last.CPU < time.Millisecond {
		return m.last
	}
	if len(m.memory) == 0 {
		m.memory = memoryFiles(g.record.Pid)
	}
	stat := readFields(group.path("memory.stat"))
	m.last = Usage{
		CPU:         cpu,
		MemoryBytes: allocatedBytes(m.memory...),
		CacheBytes:  max(0, stat[group.pick("cache", "file")]-stat["shmem"]),
		DiskBytes:   allocatedBytes(g.path(diskName)),
	}
	return m.last
}

func (c cgroup) cpuTime() time.Duration {
	if c.V2 {
		return time.Duration(readFields(c.path("cpu.stat"))["usage_usec"]) * time.Microsecond
	}
	nanoseconds, _ := readValue(c.path("cpuacct.usage"))
	return time.Duration(nanoseconds)
}

// memoryFiles looks among the open files of a guest's kernel.
func memoryFiles(pid int) (paths []string) {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	entries, _ := os.ReadDir(dir) // A process that has exited has none.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/memfd:runsc-memory") {
			paths = append(paths, path)
		}
	}
	return paths
}

func allocatedBytes(paths ...string) (size int64) {
	for _, path := range paths {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			size += stat.Blocks * 512
		}
	}
	return size
}
