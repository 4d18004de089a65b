package engine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// cgroupTree is where the server and its guests are in the host's cgroups.
// The guests stay under whatever limits the server was started in: below it on
// v1, and beside it on v2, where a group with processes has no children.
type cgroupTree struct {
	server cgroup
	guests cgroup
	// memoryRoot is where the memory controller is mounted.
	memoryRoot string
}

func openCgroupTree(dir string) (cgroupTree, error) {
	tree, err := findCgroupTree()
	if err != nil {
		return tree, err
	}
	parent := tree.server
	if parent.V2 && parent.Dirs["memory"] != tree.memoryRoot {
		parent = parent.parent()
	}
	tree.guests = parent.child(fmt.Sprintf("hutch-%.6x", sha256.Sum256([]byte(dir))))
	if err := tree.guests.make(); err != nil {
		return tree, fmt.Errorf("cannot make a cgroup (in a container, run it privileged): %w", err)
	}
	if tree.guests.V2 {
		if err := errors.Join(vacate(tree.memoryRoot), delegate(tree.memoryRoot, tree.guests.Dirs["memory"])); err != nil {
			tree.guests.removeIfEmpty()
			return tree, fmt.Errorf("cannot turn on the cpu, memory and pids cgroup controllers (if %s lacks one, enable it on the kernel's command line, as with cgroup_enable=memory, or give it to the container): %w",
				filepath.Join(tree.memoryRoot, "cgroup.controllers"), err)
		}
	}
	// With more weight, busy guests would keep the server and its clients waiting for their turn.
	// This is a quarter of the default. If the host refuses, only speed is lost.
	_ = writeValue(tree.guests.path(tree.guests.pick("cpu.shares", "cpu.weight")), tree.guests.pick("256", "25"))
	return tree, nil
}

// vacate moves a container's processes from the root of its cgroup namespace to
// a child. Only the machine's own root, which has no type, may have both
// processes and children with limits.
func vacate(root string) error {
	top := cgroup{V2: true, Dirs: map[string]string{"pids": root}}
	if _, err := os.Stat(filepath.Join(root, "cgroup.type")); err != nil {
		return nil //nolint:nilerr // It is the machine's root.
	}
	leaf := top.child("init")
	for range 10 { // A process may fork before it is moved.
		for _, pid := range top.members() {
			err := errors.Join(leaf.make(), writeValue(filepath.Join(leaf.Dirs["pids"], "cgroup.procs"), pid))
			if err != nil && !errors.Is(err, syscall.ESRCH) {
				return err
			}
		}
	}
	return nil
}

// delegate turns the controllers on for the children of dir.
func delegate(root, dir string) error {
	if dir != root {
		if err := delegate(root, filepath.Dir(dir)); err != nil {
			return err
		}
	}
	return writeValue(filepath.Join(dir, "cgroup.subtree_control"), "+cpu +memory +pids")
}

func findCgroupTree() (cgroupTree, error) {
	self, err := procfs.Self()
	if err != nil {
		return cgroupTree{}, err
	}
	groups, err := self.Cgroups()
	if err != nil {
		return cgroupTree{}, err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return cgroupTree{}, err
	}
	return locateCgroups(groups, mounts)
}

// locateCgroups finds the directories of a process's groups. A host that has
// its memory controller on v1 is taken as v1, whatever else it mounts.
func locateCgroups(groups []procfs.Cgroup, mounts []*procfs.MountInfo) (cgroupTree, error) {
	v2 := !slices.ContainsFunc(groups, func(g procfs.Cgroup) bool { return slices.Contains(g.Controllers, "memory") })
	tree := cgroupTree{server: cgroup{V2: v2, Dirs: map[string]string{}}}
	for _, controller := range controllers {
		group := slices.IndexFunc(groups, func(g procfs.Cgroup) bool {
			return v2 && g.HierarchyID == 0 || slices.Contains(g.Controllers, controller) && !v2
		})
		mount := slices.IndexFunc(mounts, func(m *procfs.MountInfo) bool {
			_, has := m.SuperOptions[controller]
			return v2 && m.FSType == "cgroup2" || !v2 && m.FSType == "cgroup" && has
		})
		if group < 0 || mount < 0 {
			return tree, fmt.Errorf("the %s cgroup controller is not mounted: mount cgroup v2 (or v1) at /sys/fs/cgroup", controller)
		}
		at := mounts[mount]
		tree.server.Dirs[controller] = filepath.Join(at.MountPoint, strings.TrimPrefix(groups[group].Path, at.Root))
		if controller == "memory" {
			tree.memoryRoot = at.MountPoint
		}
	}
	return tree, nil
}

// start runs cmd in a group from its first instruction. Moving a process
// afterwards would wait for the kernel's RCU, some 10 ms.
func (t cgroupTree) start(cmd *exec.Cmd, group cgroup) error {
	if group.V2 {
		dir, err := os.Open(group.Dirs["memory"])
		if err != nil {
			return err
		}
		defer dir.Close()
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
		return cmd.Start()
	}
	// On v1 a thread can move by itself, at once, and its child starts where it is.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := group.enterWithThread()
	if err == nil {
		err = cmd.Start()
	}
	return errors.Join(err, t.server.enterWithThread())
}

func (c cgroup) enterWithThread() (err error) {
	for _, dir := range c.dirs() {
		err = errors.Join(err, writeValue(filepath.Join(dir, "tasks"), 0))
	}
	return err
}
