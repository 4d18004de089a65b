package engine

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// readOnlyView is a mount of a directory that lies in no namespace. A guest's kernel
// is root to the files that it holds and may open them again, so only a read-only
// mount keeps it from changing those that other guests use.
type readOnlyView struct {
	dir   string
	mount *os.File
}

func openReadOnlyView(dir string) (readOnlyView, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return readOnlyView{}, &fs.PathError{Op: "open_tree", Path: dir, Err: err}
	}
	view := readOnlyView{dir, os.NewFile(uintptr(fd), dir)}
	err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if errors.Is(err, unix.ENOSYS) {
		slog.Warn("before Linux 5.12, code that takes over gVisor can change the images of all sandboxes")
	} else if err != nil {
		return readOnlyView{}, errors.Join(&fs.PathError{Op: "mount_setattr", Path: dir, Err: err}, view.mount.Close())
	}
	return view, nil
}

// open takes a path below the directory.
func (v readOnlyView) open(path string) (*os.File, error) {
	below, err := filepath.Rel(v.dir, path)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Openat(int(v.mount.Fd()), below, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
