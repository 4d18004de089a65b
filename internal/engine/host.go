package engine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"hutch/internal/engine/order"
)

// CheckHost says what to do if this machine cannot run guests.
func CheckHost() error {
	if os.Geteuid() != 0 {
		return errors.New("sandboxes need root, for their namespaces and cgroups: run this with sudo")
	}
	if _, err := CheckKernel(); err != nil {
		return err
	}
	_, err := findCgroupTree()
	return err
}

// CheckKernel names the kernel, or says what to do if it cannot run guests.
func CheckKernel() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release := unix.ByteSliceToString(name.Release[:])
	return "Linux " + release, checkKernel(release, "/proc")
}

// CheckCgroups makes and removes a guest's cgroup, and names the version.
// scratch is a directory that no Engine has.
func CheckCgroups(scratch string) (string, error) {
	tree, err := openCgroupTree(scratch)
	if err != nil {
		return "", err
	}
	defer tree.guests.removeIfEmpty()
	trial := tree.guests.child("trial")
	defer trial.removeIfEmpty()
	if err := errors.Join(trial.make(), trial.limit(order.Limits{CPUs: 1})); err != nil {
		return "", fmt.Errorf("a cgroup takes no limits (the kernel needs CONFIG_MEMCG, CONFIG_CFS_BANDWIDTH and CONFIG_CGROUP_PIDS): %w", err)
	}
	return trial.pick("v1", "v2") + ", with limits on memory, CPU and processes", nil
}

func checkKernel(release, proc string) error {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // What does not parse is too old.
	// Guests need 5.7 for clone3 into a cgroup, and volumes 5.8 for LOOP_CONFIGURE.
	if major < 5 || major == 5 && minor < 8 {
		return fmt.Errorf("this kernel is Linux %s, and sandboxes need 5.8 or later: upgrade it", release)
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
