package harness

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Guests lists the processes that are the kernels of the server's guests, pooled ones too.
func (s *Server) Guests() []int {
	return slices.DeleteFunc(s.Processes(), func(pid int) bool {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return true
		}
		status, err := process.NewStatus()
		return err != nil || len(status.NSpids) < 2 || status.NSpids[len(status.NSpids)-1] != 1
	})
}

// allGuestsCPU is the processor time that the server's guests have used, those that
// are gone included. It is read from the cgroup above a guest, so one must be alive.
func (s *Server) allGuestsCPU() time.Duration {
	for _, pid := range s.Guests() {
		if dir, v1 := cgroupOf(pid, "cpuacct"); dir != "" {
			return cpuTime(path.Dir(dir), v1)
		}
	}
	return 0
}

// GuestCPU is the processor time that a guest has used, or zero if it is gone.
func GuestCPU(pid int) time.Duration { return cpuTime(cgroupOf(pid, "cpuacct")) }

func cpuTime(cgroup string, v1 bool) time.Duration {
	if v1 {
		return time.Duration(readNumber(cgroup+"/cpuacct.usage", ""))
	}
	return time.Duration(readNumber(cgroup+"/cpu.stat", "usage_usec ")) * time.Microsecond
}

// GuestGivesWay reports whether a guest is in the idle class.
func GuestGivesWay(pid int) bool {
	dir, _ := cgroupOf(pid, "cpu")
	return readNumber(dir+"/cpu.idle", "") == 1
}

// GuestProcessors gives how many processors the threads of guests may use, each count once.
func (s *Server) GuestProcessors() (counts []int) {
	for _, pid := range s.Guests() {
		dir, v1 := cgroupOf(pid, "pids")
		threads, _ := os.ReadFile(dir + map[bool]string{true: "/tasks", false: "/cgroup.threads"}[v1])
		for thread := range strings.FieldsSeq(string(threads)) {
			var allowed unix.CPUSet
			if id, _ := strconv.Atoi(thread); unix.SchedGetaffinity(id, &allowed) == nil {
				counts = append(counts, allowed.Count())
			}
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// cgroupOf gives no directory for a process that is gone.
func cgroupOf(pid int, controller string) (dir string, v1 bool) {
	process, _ := procfs.NewProc(pid)
	groups, _ := process.Cgroups()
	for _, group := range groups {
		if slices.Contains(group.Controllers, controller) {
			return cgroupRoot + "/" + controller + group.Path, true
		} else if len(groups) == 1 {
			return cgroupRoot + group.Path, false
		}
	}
	return "", false
}

// Usage is what a server and its guests take of the host.
type Usage struct {
	// MemoryBytes includes what the host's kernel holds for them, and leaves out the page cache.
	MemoryBytes int64   `json:"memoryBytes"`
	Tasks       int64   `json:"tasks"`
	CPUSeconds  float64 `json:"cpuSeconds"`
}

// Usage measures a server that is running.
func (s *Server) Usage() Usage {
	memory, pids := s.cgroup.capped[0], s.cgroup.capped[len(s.cgroup.capped)-1]
	usage := Usage{Tasks: readNumber(pids+"/pids.current", ""), MemoryBytes: readNumber(memory+"/memory.kmem.usage_in_bytes", "")}
	labels := []string{"total_rss ", "total_shmem "}
	if len(s.cgroup.capped) == 1 {
		labels = []string{"anon ", "shmem ", "kernel "}
	}
	for _, label := range labels {
		usage.MemoryBytes += readNumber(memory+"/memory.stat", label)
	}
	server, _ := procfs.NewProc(s.Pid())
	stat, _ := server.Stat()
	usage.CPUSeconds = stat.CPUTime() + s.allGuestsCPU().Seconds()
	return usage
}

// readNumber reads the number that follows label at the start of a line, or gives 0.
func readNumber(file, label string) (number int64) {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+label)
	_, _ = fmt.Sscan(rest, &number)
	return number
}
