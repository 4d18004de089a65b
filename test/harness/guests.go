package harness

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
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

// GuestCPU is the processor time that the guests which are alive have used.
func (s *Server) GuestCPU() (used time.Duration) {
	for _, pid := range s.Guests() {
		process, _ := procfs.NewProc(pid)
		groups, _ := process.Cgroups()
		for _, group := range groups {
			if slices.Contains(group.Controllers, "cpuacct") {
				used += time.Duration(readNumber(cgroupRoot+"/cpuacct"+group.Path+"/cpuacct.usage", ""))
			} else if len(groups) == 1 {
				used += time.Duration(readNumber(cgroupRoot+group.Path+"/cpu.stat", "usage_usec ")) * time.Microsecond
			}
		}
	}
	return used
}

// readNumber reads the number that follows label at the start of a file, or gives 0.
func readNumber(path, label string) (number int64) {
	text, _ := os.ReadFile(path)
	_, _ = fmt.Sscan(strings.TrimPrefix(string(text), label), &number)
	return number
}
