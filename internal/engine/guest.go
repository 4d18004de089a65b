package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"hutch/internal/engine/order"
)

// orderTimeout ends the wait for a kernel that has hung. It allows for saving
// a large guest to a slow disk.
const orderTimeout = 30 * time.Minute

const recordName = "engine.json"

// Guest is one gVisor sandbox.
type Guest struct {
	ID string
	// Dir lasts as long as the guest. Callers may keep files of their own in it.
	Dir string

	engine *Engine
	record record
	output func(line string)
	meter  meter

	console  *os.File
	done     chan struct{}
	doneOnce sync.Once
}

// record is what a later server needs in order to adopt a guest.
type record struct {
	Build  string `json:"build"`
	Cgroup cgroup `json:"cgroup"`
}

func (g *Guest) loadRecord() error {
	text, err := os.ReadFile(filepath.Join(g.Dir, recordName))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, &g.record)
}

// Start runs the guest with the build in buildDir, which must stay until
// Destroy. It returns when the kernel is up, and the agent may not be yet.
// After a failure the caller must Destroy the guest.
func (g *Guest) Start(ctx context.Context, buildDir string, o order.Order) error {
	g.record = record{Build: buildDir, Cgroup: g.engine.cgroups.guests.child(g.ID)}
	text, err := json.Marshal(g.record)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(g.Dir, recordName), text, 0o600); err != nil {
		return err
	}
	if err := g.record.Cgroup.create(o.Limits); err != nil {
		return fmt.Errorf("making the guest's cgroup: %w", err)
	}
	stdout, err := g.openConsole()
	if err != nil {
		return err
	}
	defer stdout.Close()
	o.Programs = filepath.Join(buildDir, guestPrograms)
	return g.carryOut(ctx, order.Start, o, stdout, func(cmd *exec.Cmd) error {
		cmd.Stderr = stdout
		return g.engine.cgroups.start(cmd, g.record.Cgroup)
	})
}

// Save writes the guest's state into o.State. The guest lives whatever happens.
func (g *Guest) Save(o order.Order) error {
	return g.carryOut(context.Background(), order.Save, o, nil, (*exec.Cmd).Start)
}

// Thaw lets the guest go on if a Save froze it.
func (g *Guest) Thaw() error {
	return g.carryOut(context.Background(), order.Thaw, order.Order{}, nil, (*exec.Cmd).Start)
}

// Export writes the guest's writable layer as a tar, in which a deletion is a
// 0:0 character device. The guest chose its content, so it is not to be trusted.
func (g *Guest) Export(ctx context.Context, to *os.File) error {
	return g.carryOut(ctx, order.Export, order.Order{}, to, (*exec.Cmd).Start)
}

func (g *Guest) carryOut(ctx context.Context, verb string, o order.Order, stdout io.Writer, start func(*exec.Cmd) error) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	result, resultWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer result.Close()

	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(g.record.Build, engineProgram), verb)
	cmd.Dir, cmd.Env = g.Dir, []string{}
	cmd.Stdin, cmd.Stdout = bytes.NewReader(text), stdout
	cmd.ExtraFiles = []*os.File{resultWriter}
	// Ctrl-C is for the server, which then saves the guests with these same orders.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(start(cmd), resultWriter.Close()); err != nil {
		return fmt.Errorf("starting the engine: %w", err)
	}
	explanation, _ := io.ReadAll(io.LimitReader(result, 4<<10))
	if err := cmd.Wait(); err != nil {
		return errors.Join(ctx.Err(), engineError(verb, string(explanation), err))
	}
	return nil
}

func engineError(verb, explanation string, exit error) error {
	switch {
	case explanation == "":
		return fmt.Errorf("%s: %w", verb, exit)
	case strings.Contains(explanation, syscall.ENOSPC.Error()):
		// The kernel's errors reach the engine as text.
		return fmt.Errorf("%s: %w", verb, syscall.ENOSPC)
	}
	return fmt.Errorf("%s: %s", verb, explanation)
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
	crash, _ := os.ReadFile(filepath.Join(g.Dir, order.CrashFile))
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
