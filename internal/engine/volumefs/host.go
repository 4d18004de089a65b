package volumefs

import (
	"strconv"
	"strings"
	_ "unsafe" // For go:linkname.

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/seccomp"
	_ "gvisor.dev/gvisor/pkg/sentry/fsimpl/gofer" // Has procSelfFD.
)

// procSelfFD is the sentry's /proc/self/fd, the one directory through which its
// seccomp filter lets it follow a link.
//
//go:linkname procSelfFD gvisor.dev/gvisor/pkg/sentry/fsimpl/gofer.procSelfFD
var procSelfFD int

// HostLocks is what the sentry's seccomp filter must allow besides: locks that never wait.
func HostLocks() seccomp.SyscallRules {
	second := func(value uintptr) seccomp.SyscallRule {
		return seccomp.PerArg{seccomp.NonNegativeFD{}, seccomp.EqualTo(value)}
	}
	return seccomp.MakeSyscallRules(map[uintptr]seccomp.SyscallRule{
		unix.SYS_FCNTL: seccomp.Or{second(unix.F_OFD_SETLK), second(unix.F_OFD_GETLK)},
		unix.SYS_FLOCK: seccomp.Or{second(unix.LOCK_SH | unix.LOCK_NB), second(unix.LOCK_EX | unix.LOCK_NB)},
	})
}

// noFD stands for a descriptor that a restore could not open again. It must
// not reach the host, whose filter would end the sandbox.
const noFD = -1

func closeFD(fd *int) {
	if *fd != noFD {
		_ = unix.Close(*fd)
		*fd = noFD
	}
}

// highestFD leaves a quarter of the engine's descriptors to saves and to the server's orders and connections.
var highestFD = func() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // It fails only for an unknown resource.
	return int(limit.Cur / 4 * 3)
}()

// checkRoom comes before a guest's call that may keep a descriptor. The host gives the lowest that is free.
func checkRoom() error {
	next, err := unix.Dup(procSelfFD)
	if err != nil {
		return err
	}
	defer closeFD(&next)
	if next > highestFD {
		return unix.ENFILE
	}
	return nil
}

func openChild(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// openBelow takes one step at a time, so that the host follows no link.
func openBelow(dir int, path string) (int, error) {
	name, rest, more := strings.Cut(path, "/")
	fd, err := openChild(dir, name)
	if err != nil || !more {
		return fd, err
	}
	defer closeFD(&fd)
	return openBelow(fd, rest)
}

func reopen(fd, flags int) (int, error) {
	if fd == noFD {
		return noFD, unix.ESTALE
	}
	return unix.Openat(procSelfFD, strconv.Itoa(fd), flags|unix.O_CLOEXEC, 0)
}

func statFD(fd int) (stat unix.Statx_t, err error) {
	if fd == noFD {
		return stat, unix.ESTALE
	}
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	return stat, err
}

func readlink(dir int, name string) (string, error) {
	if dir == noFD {
		return "", unix.ESTALE
	}
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dir, name, buf)
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

// identity tells files apart. An inode number alone is reused at once.
type identity struct {
	ino  uint64
	born int64
}

func identify(stat *unix.Statx_t) identity {
	return identity{stat.Ino, stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)}
}
