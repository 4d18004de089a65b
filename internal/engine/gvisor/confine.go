package gvisor

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/runsc/cmd/sandboxsetup"

	"hutch/internal/engine/volumefs"
)

// sharedMount is where the confined process finds order.Order.Shared.
const sharedMount = "/shared"

// keptCapabilities are for tracing the guest's processes and for files on volumes.
const keptCapabilities = 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID

// openOwnFiles opens /proc/self/fd as a mount of its own, which ".." cannot leave.
func openOwnFiles() (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, "/proc/self/fd", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return -1, err
	}
	// At a fixed number, since the filter holds it.
	return ownFilesFD, errors.Join(unix.Dup3(tree, ownFilesFD, unix.O_CLOEXEC), unix.Close(tree))
}

const ownFilesFD = 510

// emptyStdin gives up the host's /dev/null, whose mode the filter would let it change.
func emptyStdin() error {
	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		return err
	}
	return errors.Join(unix.Dup3(pipe[0], unix.Stdin, 0), unix.Close(pipe[0]), unix.Close(pipe[1]))
}

// confine leaves the process a root with nothing in it but the shared directory,
// and only the capabilities that it needs, in its own user namespace.
func confine(shared string) error {
	// gVisor reads this to find room for its own mappings.
	const mapsPath = "/proc/self/maps"
	maps, err := os.ReadFile(mapsPath)
	if err != nil {
		return err
	}
	// Any directory does as a mount point, in a namespace that nobody else sees.
	const root, inert = "/sys", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | inert
	for _, step := range []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, "") },
		func() error { return unix.Mount("root", root, "tmpfs", inert, "") },
		func() error { return os.MkdirAll(filepath.Dir(root+mapsPath), 0o700) },
		func() error { return os.WriteFile(root+mapsPath, maps, 0o400) },
		func() error { return os.Mkdir(root+sharedMount, 0o700) },
		func() error { return unix.Mount(shared, root+sharedMount, "", unix.MS_BIND|unix.MS_REC, "") },
		func() error { return unix.Mount("", root+sharedMount, "", readOnly, "") },
		func() error { return unix.Mount("", root, "", readOnly, "") },
		func() error { return sandboxsetup.PivotRoot(root) },
		func() error { return volumefs.OpenShelf(sharedMount) },
		dropCapabilities,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	// Modes arrive with the guest's own umask applied.
	unix.Umask(0)
	return nil
}

func dropCapabilities() error {
	// This keeps an exec from bringing them back.
	if _, _, errno := syscall.AllThreadsSyscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0); errno != 0 {
		return errno
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := [2]unix.CapUserData{{Effective: keptCapabilities, Permitted: keptCapabilities}}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0); errno != 0 {
		return errno
	}
	return nil
}
