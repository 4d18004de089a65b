package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

type cgroup struct {
	// capped has the directories that carry the limits, one for each hierarchy.
	capped []string
	// leaves has the directories that the server joins.
	leaves []string
}

func newCgroup(name string, memoryMiB, pids int) (*cgroup, error) {
	memory := strconv.Itoa(memoryMiB << 20)
	if _, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers")); err == nil {
		// In v2 a cgroup with processes can have no limited children, which
		// rules out the caller's own as the parent.
		dir := filepath.Join(cgroupRoot, name)
		leaf := filepath.Join(dir, "server")
		return &cgroup{capped: []string{dir}, leaves: []string{leaf}}, errors.Join(
			os.MkdirAll(leaf, 0o755),
			setLimit(dir, "memory.max", memory),
			setLimit(dir, "pids.max", strconv.Itoa(pids)))
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	below := func(controller string) string {
		_, rest, _ := strings.Cut(string(own), ":"+controller+":")
		parent, _, _ := strings.Cut(rest, "\n")
		return filepath.Join(cgroupRoot, controller, parent, name)
	}
	dirs := []string{below("memory"), below("pids")}
	return &cgroup{capped: dirs, leaves: dirs}, errors.Join(
		setLimit(dirs[0], "memory.limit_in_bytes", memory),
		setLimit(dirs[1], "pids.max", strconv.Itoa(pids)))
}

func setLimit(dir, file, value string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0)
}

// enter wraps a command line so that the program is in the cgroup from its first instruction.
func (c *cgroup) enter(argv []string) []string {
	var script strings.Builder
	for _, leaf := range c.leaves {
		fmt.Fprintf(&script, "echo $$ >'%s/cgroup.procs' && ", leaf)
	}
	return append([]string{"sh", "-c", script.String() + `exec "$@"`, "sh"}, argv...)
}

// tree lists the cgroup and all below it, children first.
func (c *cgroup) tree() (dirs []string) {
	for _, top := range c.capped {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	slices.Reverse(dirs)
	return dirs
}

func (c *cgroup) processes() (pids []int) {
	for _, dir := range c.tree() {
		procs, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(procs)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

func (c *cgroup) remove() (err error) {
	for _, dir := range c.tree() {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
