package engine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hutch/internal/engine/order"
)

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Spawn starts the guest's process, which then waits for Start. buildDir is from
// InstallBuild, and must stay until Destroy. inNamespace runs a function in the
// network namespace of the guest's link. After a failure the caller must Destroy the guest.
func (g *Guest) Spawn(buildDir string, inNamespace func(func() error) error) error {
	g.build, g.record.Cgroup = buildDir, g.engine.cgroups.guests.child(g.ID)
	if err := g.saveRecord(); err != nil {
		return err
	}
	if err := g.record.Cgroup.make(); err != nil {
		return fmt.Errorf("making the guest's cgroup: %w", err)
	}
	if err := g.spawn(inNamespace); err != nil {
		return fmt.Errorf("starting the engine: %w", err)
	}
	return g.saveRecord()
}

func (g *Guest) spawn(inNamespace func(func() error) error) error {
	build, err := os.Open(g.build)
	if err != nil {
		return err
	}
	defer build.Close()
	console, err := g.openConsole()
	if err != nil {
		return err
	}
	defer console.Close()
	crash, err := os.Create(g.path(crashName))
	if err != nil {
		return err
	}
	defer crash.Close()
	orders, err := g.listenForOrders()
	if err != nil {
		return err
	}
	defer orders.Close()

	// Until its ids are mapped, the process may have no right to the directories above.
	cmd := &exec.Cmd{Path: fmt.Sprintf("/proc/self/fd/%d/%s", order.BuildFD, engineProgram), Args: []string{engineProgram}}
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", console, crash
	// gVisor sets the number of processors itself, and keeps no profile.
	cmd.Env = []string{"GODEBUG=containermaxprocs=0,updatemaxprocs=0,memprofilerate=0"}
	const firstExtra = 3
	cmd.ExtraFiles = make([]*os.File, order.ListenerFD+1-firstExtra)
	cmd.ExtraFiles[order.BuildFD-firstExtra], cmd.ExtraFiles[order.ListenerFD-firstExtra] = build, orders
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// Ctrl-C is for the server, which then saves the guests.
		Setsid: true,
		// To map ids before the exec, Go would copy the server's memory, which takes 10 ms
		// and more. So they are mapped after it, and capabilities are carried over it.
		Cloneflags: namespaces | unix.CLONE_VFORK | unix.CLONE_VM,
	}
	for capability := range uintptr(unix.CAP_AUDIT_READ + 1) {
		cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, capability)
	}
	err = inNamespace(func() error { return g.engine.cgroups.start(cmd, g.record.Cgroup) })
	if g.process = cmd.Process; err != nil {
		return err
	}
	g.record.Pid = g.process.Pid
	return errors.Join(mapIDs(g.record.Pid, "uid_map"), mapIDs(g.record.Pid, "gid_map"))
}

// mapIDs maps each id that this process knows to itself, so that files on
// volumes have the same owners for a guest as for the server.
func mapIDs(pid int, file string) error {
	own, err := os.ReadFile("/proc/self/" + file)
	if err != nil {
		return err
	}
	var same []byte
	for line := range strings.Lines(string(own)) {
		fields := strings.Fields(line)
		same = fmt.Appendln(same, fields[0], fields[0], fields[2])
	}
	return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), same, 0)
}
