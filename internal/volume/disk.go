package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
)

// linger keeps a volume mounted from one request to the next.
const linger = 10 * time.Second

// disk is this process's own mount of a volume.
type disk struct {
	store *Store
	id    string
	// mount mounts the volume at its first call.
	mount func() error
	loop  *os.File
	// mounted keeps the mount, which has no path.
	mounted        *os.File
	files, scratch *os.Root
	// freezing is held while the file system is frozen.
	freezing sync.Mutex

	// Store.mu guards these.
	users int
	idle  *time.Timer
}

// acquire gives a volume's disk, which the caller must release.
func (s *Store) acquire(id string) (*disk, error) {
	image, err := s.imagePath(id)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	d := s.disks[id]
	if d == nil {
		d = &disk{store: s, id: id}
		d.mount = sync.OnceValue(func() error { return d.open(image) })
		s.disks[id] = d
	}
	d.users++
	s.mu.Unlock()

	if err = d.mount(); err == nil {
		s.fit(id, fdPath(d.mounted))
		return d, nil
	}
	d.retire()
	d.release()
	if _, statErr := os.Stat(image); errors.Is(statErr, fs.ErrNotExist) {
		return nil, errNoVolume(id)
	}
	code := connect.CodeInternal
	if errors.Is(err, errElsewhere) {
		code = connect.CodeUnavailable
	}
	return nil, failure(code, "volume %s cannot be mounted: %v", id, err)
}

func (d *disk) open(image string) (err error) {
	if d.loop, err = openLoop(d.store.config.MountDir, image); err != nil {
		return err
	}
	if d.mounted, err = d.newMount(); err != nil {
		return err
	}
	thaw(fdPath(d.mounted)) // An earlier process may have died while it made a copy.
	if d.files, err = os.OpenRoot(fdPath(d.mounted) + "/" + filesArea); err != nil {
		return err
	}
	if d.scratch, err = os.OpenRoot(fdPath(d.mounted) + "/" + scratchArea); err != nil {
		return err
	}
	leftByCrash, err := fs.ReadDir(d.scratch.FS(), ".")
	for _, entry := range leftByCrash {
		if entry.Name() != fillerName {
			_ = d.scratch.Remove(entry.Name()) // A guest may have been quicker.
		}
	}
	return err
}

// newMount gives a mount that is at no path yet. All mounts of a device share
// one file system, with its cache and its locks.
func (d *disk) newMount() (*os.File, error) {
	setup, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("ext4: %w", err)
	}
	defer unix.Close(setup)
	err = errors.Join(
		unix.FsconfigSetString(setup, "source", d.loop.Name()),
		unix.FsconfigSetString(setup, "errors", "remount-ro"),
		// What is deleted goes back to the host, and what was never used takes no room.
		unix.FsconfigSetFlag(setup, "discard"),
		unix.FsconfigSetFlag(setup, "noinit_itable"),
		unix.FsconfigCreate(setup),
	)
	if err != nil {
		return nil, fmt.Errorf("ext4: %w", err)
	}
	mount, err := unix.Fsmount(setup, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(mount), d.id), nil
}

func fdPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

func (d *disk) release() {
	s := d.store
	s.mu.Lock()
	d.users--
	unused, current := d.users == 0, s.disks[d.id] == d
	if unused && current {
		if d.idle == nil {
			d.idle = time.AfterFunc(linger, d.closeIfIdle)
		}
		d.idle.Reset(linger)
	}
	s.mu.Unlock()
	if unused && !current {
		d.close()
	}
}

func (d *disk) closeIfIdle() {
	s := d.store
	s.mu.Lock()
	idle := d.users == 0 && s.disks[d.id] == d
	if idle {
		delete(s.disks, d.id)
	}
	s.mu.Unlock()
	if idle {
		d.close()
	}
}

// retire keeps new users away from a disk that is held. Its last user closes it.
func (d *disk) retire() {
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	if d.store.disks[d.id] == d {
		delete(d.store.disks, d.id)
	}
}

// forget closes a volume's disk as soon as nothing uses it.
func (s *Store) forget(id string) {
	s.mu.Lock()
	d := s.disks[id]
	delete(s.disks, id)
	unused := d != nil && d.users == 0
	s.mu.Unlock()
	if unused {
		d.close()
	}
}

func (s *Store) closeDisks() {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.disks))
	s.mu.Unlock()
	for _, id := range ids {
		s.forget(id)
	}
}

func (d *disk) close() {
	for _, root := range []*os.Root{d.files, d.scratch} {
		if root != nil {
			root.Close()
		}
	}
	d.mounted.Close()
	d.loop.Close()
}
