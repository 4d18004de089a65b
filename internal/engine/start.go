package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"hutch/internal/engine/order"
)

// Plan is what a guest starts from. Its paths are the host's.
type Plan struct {
	// Build is the directory of InstallBuild. It must stay until Destroy.
	Build string
	Image string
	// State is a directory that Save filled. Without it the guest boots the image.
	State string
	// Memory says to restore the state's memory rather than boot on its files.
	Memory bool
	// Shared is the directory under which the guest's volumes are mounted.
	Shared string
	Limits order.Limits

	Link   order.Link
	Socket *os.File
	// InNamespace runs a function on a thread in the link's network namespace.
	InNamespace func(func() error) error
}

// Start returns when the guest's kernel is up, and the agent may not be yet.
// After a failure the caller must Destroy the guest.
func (g *Guest) Start(ctx context.Context, plan Plan) error {
	g.record.Cgroup = g.engine.cgroups.guests.child(g.ID)
	if err := g.saveRecord(); err != nil {
		return err
	}
	if err := g.record.Cgroup.create(plan.Limits); err != nil {
		return fmt.Errorf("making the guest's cgroup: %w", err)
	}
	if err := g.spawn(plan); err != nil {
		return fmt.Errorf("starting the engine: %w", err)
	}
	if err := g.saveRecord(); err != nil {
		return err
	}
	start := order.Order{Verb: order.Start, Shared: plan.Shared, Link: plan.Link, Limits: plan.Limits, Memory: plan.Memory}
	return g.carryOut(ctx, start, func(name string) (*os.File, error) {
		switch name {
		case order.ImageFile:
			return os.Open(plan.Image)
		case order.ProgramsFile:
			return os.Open(filepath.Join(plan.Build, programsImage))
		case order.DiskFile:
			return os.OpenFile(g.path(diskName), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		case order.LinkFile:
			return plan.Socket, nil
		}
		file, err := openStateFile(plan.State, name, os.O_RDONLY)
		if plan.State == "" || errors.Is(err, fs.ErrNotExist) {
			return nil, errNoFile
		}
		return file, err
	})
}

func (g *Guest) spawn(plan Plan) error {
	ids, err := ownIDs()
	if err != nil {
		return err
	}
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

	cmd := exec.Command(filepath.Join(plan.Build, engineProgram))
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", console, crash
	// gVisor sets the number of processors itself, and keeps no profile.
	cmd.Env = []string{"GODEBUG=containermaxprocs=0,updatemaxprocs=0,memprofilerate=0"}
	cmd.ExtraFiles = append(make([]*os.File, order.ListenerFD-3), orders)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// Ctrl-C is for the server, which then saves the guests.
		Setsid: true,
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS | syscall.CLONE_NEWCGROUP,
		UidMappings: ids[0], GidMappings: ids[1],
	}
	err = plan.InNamespace(func() error { return g.engine.cgroups.start(cmd, g.record.Cgroup) })
	if g.process = cmd.Process; g.process != nil {
		g.record.Pid = g.process.Pid
	}
	return err
}

// ownIDs maps each user id, and each group id, that this process knows to itself.
// Files on volumes then have the same owners for a guest as for the server.
var ownIDs = sync.OnceValues(func() (maps [2][]syscall.SysProcIDMap, err error) {
	for i, path := range []string{"/proc/self/uid_map", "/proc/self/gid_map"} {
		file, err := os.Open(path)
		if err != nil {
			return maps, err
		}
		defer file.Close()
		for {
			var first, outside, count int
			if _, err := fmt.Fscan(file, &first, &outside, &count); err != nil {
				break
			}
			maps[i] = append(maps[i], syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: count})
		}
	}
	return maps, nil
})
