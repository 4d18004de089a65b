package engine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// CheckHost says what to do if this machine cannot run guests.
func CheckHost() error {
	if os.Geteuid() != 0 {
		return errors.New("sandboxes need root, for their namespaces and cgroups: run this with sudo")
	}
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	if err := checkKernel(unix.ByteSliceToString(name.Release[:]), "/proc"); err != nil {
		return err
	}
	_, err := findCgroupTree()
	return err
}

func checkKernel(release, proc string) error {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // What does not parse is too old.
	if major < 5 || major == 5 && minor < 7 {
		return fmt.Errorf("this kernel is Linux %s, and sandboxes need 5.7 or later: upgrade it", release)
	}
	status := readFields(filepath.Join(proc, "self/status"))
	if _, ok := status["Seccomp:"]; !ok {
		return errors.New("this kernel has no seccomp: use one built with CONFIG_SECCOMP_FILTER")
	}
	for _, kind := range []string{"user", "net", "pid", "mnt"} {
		if count, _ := readValue(filepath.Join(proc, "sys/user/max_"+kind+"_namespaces")); count == 0 {
			return fmt.Errorf("this kernel allows no %[1]s namespaces: run sysctl user.max_%[1]s_namespaces=65536", kind)
		}
	}
	if scope, _ := readValue(filepath.Join(proc, "sys/kernel/yama/ptrace_scope")); scope == 3 {
		return errors.New("this kernel forbids ptrace, which gVisor needs: set kernel.yama.ptrace_scope to 2 or less and reboot")
	}
	return nil
}

// FreeMemory is what guests can still take: the least that the machine and the
// cgroups above them have left, not counting caches.
func (e *Engine) FreeMemory() int64 {
	free := readFields("/proc/meminfo")["MemAvailable:"] << 10
	for group := e.cgroups.guests.parent(); ; group = group.parent() {
		const unlimited = 1 << 60 // v1 has a huge number where v2 has "max".
		if limit, ok := readValue(group.path(group.pick("memory.limit_in_bytes", "memory.max"))); ok && limit < unlimited {
			stat := readFields(group.path("memory.stat"))
			free = min(free, limit-stat[group.pick("total_rss", "anon")]-stat[group.pick("total_shmem", "shmem")])
		}
		if group.Dirs["memory"] == e.cgroups.memoryRoot {
			return free
		}
	}
}

// FreeDisk is the room left for guests' files.
func (e *Engine) FreeDisk() (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(e.dir, &stat)
	return int64(stat.Bavail) * stat.Bsize, err
}
