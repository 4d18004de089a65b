package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hutch/internal/engine/order"
)

// A cgroup maps each controller to the group's directory: a different one for
// most on cgroup v1, and the same for all on v2.
type cgroup struct {
	V2   bool              `json:"v2"`
	Dirs map[string]string `json:"dirs"`
}

// controllers are the ones that a guest needs. On v2, cpu does cpuacct's work.
var controllers = []string{"memory", "cpu", "cpuacct", "pids"}

const cpuPeriod = 100_000 // Microseconds.

func (c cgroup) moved(move func(dir string) string) cgroup {
	moved := cgroup{V2: c.V2, Dirs: map[string]string{}}
	for controller, dir := range c.Dirs {
		moved.Dirs[controller] = move(dir)
	}
	return moved
}

func (c cgroup) child(name string) cgroup {
	return c.moved(func(dir string) string { return filepath.Join(dir, name) })
}

func (c cgroup) parent() cgroup { return c.moved(filepath.Dir) }

func (c cgroup) equal(other cgroup) bool { return maps.Equal(c.Dirs, other.Dirs) }

// dirs gives each directory once.
func (c cgroup) dirs() []string { return slices.Compact(slices.Sorted(maps.Values(c.Dirs))) }

// pick gives the name that this version of cgroups uses.
func (c cgroup) pick(v1, v2 string) string {
	if c.V2 {
		return v2
	}
	return v1
}

// path finds a file such as "memory.max" in its controller's directory.
func (c cgroup) path(file string) string {
	controller, _, _ := strings.Cut(file, ".")
	return filepath.Join(c.Dirs[controller], file)
}

func (c cgroup) make() error {
	for _, dir := range c.dirs() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// limit bounds a guest's group. The guest's own kernel holds it to its memory
// and tasks, so those limits here are a second line, with room for the first
// to act: one system call can double the memory in use before it is stopped,
// and each process of the guest has host threads for each CPU.
func (c cgroup) limit(limits order.Limits) error {
	const kernelBytes, kernelThreads = 768 << 20, 1024
	quotaErr := writeValue(c.path(c.pick("cpu.cfs_quota_us", "cpu.max")), limits.CPUs*cpuPeriod)
	if !c.V2 && errors.Is(quotaErr, syscall.EINVAL) && limits.CPUs > 0 {
		quotaErr = nil // A group above has a lower quota, which holds for this one too.
	}
	return errors.Join(
		writeValue(c.path(c.pick("memory.limit_in_bytes", "memory.max")), 2*limits.MemoryBytes+kernelBytes),
		writeValue(c.path("pids.max"), (limits.Tasks+order.SpareTasks)*3+kernelThreads),
		quotaErr,
	)
}

// idleFile puts a guest in the idle class, which any other's work interrupts at once.
// A low weight would let it finish its turn. Linux has the file since 5.15.
const idleFile = "cpu.idle"

var idleWhenBusy = order.Weights{Busy: 1, Quiet: 0}

func (c cgroup) rank(value int) {
	_ = writeValue(c.path(idleFile), value) // Without the file all guests rank alike.
}

// pids lists a guest's processes, oldest first as a rule.
func (c cgroup) pids() []int {
	// The server is in a v1 group for a moment, to start the guest.
	return slices.DeleteFunc(c.members(), func(pid int) bool { return pid == os.Getpid() })
}

func (c cgroup) members() []int {
	if len(c.Dirs) == 0 {
		return nil
	}
	text, _ := os.ReadFile(filepath.Join(c.Dirs["pids"], "cgroup.procs")) // A group that is gone has none.
	var pids []int
	for field := range strings.FieldsSeq(string(text)) {
		if pid, _ := strconv.Atoi(field); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (c cgroup) kill() {
	pids := c.pids()
	if len(pids) > 0 {
		// Or its exit, which frees its memory, would wait for every other guest.
		defer c.rank(idleWhenBusy.Quiet)
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have exited.
	}
}

// destroy kills the group's processes and removes it.
func (c cgroup) destroy() error {
	deadline := time.Now().Add(time.Minute)
	for _, dir := range c.dirs() {
		for wait := 4 * time.Millisecond; ; wait = min(2*wait, time.Second/4) {
			err := syscall.Rmdir(dir)
			if err == nil || errors.Is(err, syscall.ENOENT) {
				break
			}
			if !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
				return fmt.Errorf("%s: %w", dir, err)
			}
			c.kill()
			time.Sleep(wait)
		}
	}
	return nil
}

func (c cgroup) removeIfEmpty() {
	for _, dir := range c.dirs() {
		_ = syscall.Rmdir(dir) // The kernel refuses if it is in use.
	}
}

func (c cgroup) hadOOMKill() bool {
	return len(c.Dirs) > 0 && readFields(c.path(c.pick("memory.oom_control", "memory.events")))["oom_kill"] > 0
}

func writeValue(path string, value any) error {
	return os.WriteFile(path, fmt.Append(nil, value), 0)
}

// readValue reads a file of one number. ok is false for "max", or no file.
func readValue(path string) (value int64, ok bool) {
	text, _ := os.ReadFile(path)
	value, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return value, err == nil
}

// readFields reads lines of a name and a number. A missing file has none.
func readFields(path string) map[string]int64 {
	text, _ := os.ReadFile(path)
	values := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			values[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	return values
}
