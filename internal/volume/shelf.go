package volume

// A shelf is a directory that one guest's kernel can reach. A volume that is
// mounted in it, under its id, appears there even if the guest runs already.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// mountShelves gives dir a file system whose mounts reach the guests' mount
// namespaces, unless an earlier process has.
func mountShelves(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Only a mount can be made shared.
	if err := unix.Mount("", dir, "", unix.MS_SHARED, ""); !errors.Is(err, unix.EINVAL) {
		return err
	}
	if err := unix.Mount("hutch", dir, "tmpfs", unix.MS_NOSUID, "mode=0700,size=1m"); err != nil {
		return err
	}
	return unix.Mount("", dir, "", unix.MS_SHARED, "")
}

func unmount(dir string) error {
	if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
		return &fs.PathError{Op: "unmount", Path: dir, Err: err}
	}
	return os.Remove(dir)
}

// Shelf is the path of a guest's shelf. The caller makes the directory.
func (s *Store) Shelf(guest string) string { return filepath.Join(s.config.MountDir, guest) }

// Attach puts a volume on a guest's shelf, if it is not there.
func (s *Store) Attach(guest, id string) error {
	d, err := s.acquire(id)
	if err != nil {
		return err
	}
	defer d.release()
	place := filepath.Join(s.Shelf(guest), id)
	if err := os.Mkdir(place, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	mount, err := d.newMount()
	if err != nil {
		return err
	}
	defer mount.Close()
	s.shelved.Store(place, true)
	return unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, place, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// adoptShelves takes over from an earlier process, which may have died while it made a copy.
func (s *Store) adoptShelves() {
	guests, _ := os.ReadDir(s.config.MountDir)
	for _, guest := range guests {
		for _, place := range s.attached(guest.Name()) {
			thaw(place)
			s.shelved.Store(place, true)
		}
	}
}

// attached gives the paths of the volumes on a guest's shelf.
func (s *Store) attached(guest string) (paths []string) {
	entries, _ := os.ReadDir(s.Shelf(guest)) // A restart of the host leaves no shelf.
	for _, entry := range entries {
		paths = append(paths, filepath.Join(s.Shelf(guest), entry.Name()))
	}
	return paths
}

// Has reports whether a guest has any volume.
func (s *Store) Has(guest string) bool { return len(s.attached(guest)) > 0 }

// Sync makes all that was written to a guest's volumes durable.
func (s *Store) Sync(guest string) error {
	for _, path := range s.attached(guest) {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		// A volume that a full disk made read-only has nothing left to write, and
		// recovers only once its guests are stopped.
		if err := errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close()); err != nil && !errors.Is(err, unix.EROFS) {
			return fmt.Errorf("writing volume %s to disk: %w", filepath.Base(path), err)
		}
	}
	return nil
}

// RemoveShelf takes away a guest's shelf, and leaves the volumes whole.
func (s *Store) RemoveShelf(guest string) error {
	for _, path := range s.attached(guest) {
		s.shelved.Delete(path)
		if err := unmount(path); err != nil {
			return err
		}
	}
	if err := os.Remove(s.Shelf(guest)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
