package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Leftovers names each process, mount, loop device, link and cgroup that a
// stopped server has left. It allows the kernel a moment to finish its part.
func (s *Server) Leftovers() error {
	return poll(10*time.Second, func() error {
		var left []string
		for _, pid := range s.Processes() {
			left = append(left, fmt.Sprintf("process %d: %.200s", pid, commandLine(pid)))
		}
		for _, path := range s.mounts() {
			left = append(left, "mount "+path)
		}
		loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
		for _, loop := range loops {
			if file, _ := os.ReadFile(loop); s.inDataDir(string(file)) {
				left = append(left, "loop device on "+strings.TrimSpace(string(file)))
			}
		}
		now, err := links(s.Netns)
		for _, name := range now {
			if !slices.Contains(s.linksBefore, name) {
				left = append(left, "link "+name)
			}
		}
		for _, dir := range s.cgroup.tree() {
			if !slices.Contains(s.cgroup.capped, dir) && !slices.Contains(s.cgroup.leaves, dir) {
				left = append(left, "cgroup "+dir)
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("the server left behind:\n%s", strings.Join(left, "\n"))
		}
		return err
	})
}

// Processes lists the server and all that it or an earlier start has started.
func (s *Server) Processes() []int {
	return s.cgroup.processes()
}

func commandLine(pid int) string {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return strings.ReplaceAll(string(line), "\x00", " ")
}

func (s *Server) inDataDir(path string) bool {
	return strings.HasPrefix(path, s.DataDir+"/")
}

// mounts lists the mount points inside the data directory, latest first.
func (s *Server) mounts() (paths []string) {
	table, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(table)) {
		if path := strings.ReplaceAll(strings.Fields(line)[1], `\040`, " "); s.inDataDir(path) {
			paths = append(paths, path)
		}
	}
	slices.Reverse(paths)
	return paths
}

// sweep removes what Leftovers would name, so that one failure spoils no later test.
func (s *Server) sweep() error {
	err := poll(10*time.Second, func() error {
		for _, pid := range s.Processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		return s.cgroup.remove()
	})
	for _, path := range s.mounts() {
		// An unmount propagates, so a later path may be gone already.
		_ = syscall.Unmount(path, syscall.MNT_DETACH)
	}
	if len(s.mounts()) > 0 {
		err = errors.Join(err, errors.New("mounts remain in "+s.DataDir))
	}
	return err
}
