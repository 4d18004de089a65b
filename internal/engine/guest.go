package engine

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Files in a guest's directory.
const (
	recordName = "engine.json"
	ordersName = "orders"
	diskName   = "disk"
	// crashName gets the last words of the guest's kernel.
	crashName = "crash.log"
)

// Guest is one gVisor sandbox.
type Guest struct {
	ID string
	// Dir lasts as long as the guest. Callers may keep files of their own in it.
	Dir string

	engine *Engine
	build  string
	record record
	output func(line string)
	meter  meter

	// process is nil if the guest was adopted, and so is not this process's child.
	process  *os.Process
	console  *os.File
	done     chan struct{}
	doneOnce sync.Once
}

// record is what a later server needs in order to adopt a guest.
type record struct {
	Cgroup cgroup `json:"cgroup"`
	Pid    int    `json:"pid"`
}

func (g *Guest) path(name string) string { return filepath.Join(g.Dir, name) }

func (g *Guest) saveRecord() error {
	text, err := json.Marshal(g.record)
	if err != nil {
		return err
	}
	return os.WriteFile(g.path(recordName), text, 0o600)
}

func (g *Guest) loadRecord() error {
	text, err := os.ReadFile(g.path(recordName))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, &g.record)
}

// Done is closed once the guest's kernel has exited.
func (g *Guest) Done() <-chan struct{} { return g.done }

// Alive reports whether an adopted guest still has its processes.
func (g *Guest) Alive() bool { return len(g.record.Cgroup.pids()) > 0 }

func (g *Guest) markDone() { g.doneOnce.Do(func() { close(g.done) }) }

// Cause explains an exit that nobody asked for. It is known until Destroy.
func (g *Guest) Cause() string {
	if g.record.Cgroup.hadOOMKill() {
		return "the host ran out of memory for it"
	}
	crash, _ := os.ReadFile(g.path(crashName))
	if line, _, _ := strings.Cut(strings.TrimSpace(string(crash)), "\n"); line != "" {
		return "its kernel crashed: " + line
	}
	return "its kernel was ended from outside, or its init exited"
}

// Kill ends the guest's processes without waiting for them to go.
func (g *Guest) Kill() { g.record.Cgroup.kill() }

// Destroy kills the guest, waits for it, and removes all that it had.
func (g *Guest) Destroy() error {
	if err := g.record.Cgroup.destroy(); err != nil {
		return fmt.Errorf("removing the guest's cgroup: %w", err)
	}
	if g.process != nil {
		_, _ = g.process.Wait() // It has been killed.
	}
	// An adopted guest's cgroup may lie under that of an earlier server.
	if parent := g.record.Cgroup.parent(); !parent.equal(g.engine.cgroups.guests) {
		parent.removeIfEmpty()
	}
	g.Release()
	return os.RemoveAll(g.Dir)
}

// Release stops listening to a guest, and leaves it as it is.
func (g *Guest) Release() {
	if g.console != nil {
		_ = g.console.Close() // Read-only, and perhaps closed already.
	}
}
