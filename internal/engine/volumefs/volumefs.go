// Package volumefs is the file system through which a guest's kernel reaches a
// volume. It runs inside the sentry and passes every call straight to the host.
//
// gVisor's own gofer file system does not do for files that others change: its
// locks stop at the sandbox, and it can neither be saved nor restored once a
// path that the guest holds is gone. This one caches nothing, takes its locks on
// the host, and after a restore gives ESTALE for what it cannot find again.
//
// Lock order: filesystem.stateMu, lockMu, renameMu, treeMu.
package volumefs

import (
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"hutch/internal/engine/order"
)

// Type mounts volumes. The source of a mount is a volume's id.
type Type struct{}

// shelf is the directory in which the host mounts this guest's volumes. The guest has no path to it.
var shelf = noFD

// OpenShelf must run before the kernel starts.
func OpenShelf(path string) (err error) {
	shelf, err = unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return err
}

// Name implements vfs.FilesystemType.
func (*Type) Name() string { return order.VolumeType }

// Release implements vfs.FilesystemType.
func (*Type) Release(context.Context) {}

type filesystem struct {
	vfsfs    vfs.Filesystem
	volumeID string
	devMinor uint32
	root     *dentry

	// stateMu serializes the work that follows a save or a restore.
	stateMu sync.Mutex
	// settled is false until that work is done.
	settled atomic.Bool
	// attached says that the descriptors are open, as they are not after a restore.
	attached bool

	lockMu sync.Mutex
	locks  []*heldLock
	// anyLost spares calls the look at locks while none is lost.
	anyLost atomic.Bool

	// renameMu keeps a lookup from seeing a rename that the tree lacks so far.
	renameMu sync.RWMutex
	// treeMu guards these sets and the dentries' places and counts.
	treeMu   sync.Mutex
	dentries map[*dentry]struct{}
	files    map[*file]struct{}
}

// GetFilesystem implements vfs.FilesystemType.
func (t *Type) GetFilesystem(_ context.Context, vfsObj *vfs.VirtualFilesystem, creds *auth.Credentials, id string, _ vfs.GetFilesystemOptions) (*vfs.Filesystem, *vfs.Dentry, error) {
	if !creds.HasCapabilityIn(linux.CAP_SYS_ADMIN, creds.UserNamespace.Root()) {
		return nil, nil, linuxerr.EPERM
	}
	if id == "" || strings.ContainsAny(id, "./") {
		return nil, nil, linuxerr.EINVAL
	}
	fs := &filesystem{volumeID: id, attached: true, dentries: map[*dentry]struct{}{}, files: map[*file]struct{}{}}
	fs.settled.Store(true)
	if err := fs.openRoot(vfsObj); err != nil {
		return nil, nil, err
	}
	fs.vfsfs.Init(vfsObj, t, fs)
	return &fs.vfsfs, &fs.root.vfsd, nil
}

func (fs *filesystem) openRoot(vfsObj *vfs.VirtualFilesystem) error {
	fd, err := fs.openArea(filesArea)
	if err != nil {
		return err
	}
	if fs.root, err = fs.newDentry(fd); err != nil {
		return err
	}
	fs.dentries[fs.root] = struct{}{}
	if fs.devMinor, err = vfsObj.GetAnonBlockDevMinor(); err != nil {
		_ = unix.Close(fd)
	}
	return err
}

// The directories at the top of a volume, as package volume lays it out.
const (
	filesArea   = "files"
	scratchArea = "scratch"
)

func (fs *filesystem) openArea(area string) (int, error) {
	return openBelow(shelf, fs.volumeID+"/"+area)
}

// Release implements vfs.FilesystemImpl.
func (fs *filesystem) Release(context.Context) {
	for d := range fs.dentries {
		closeFD(&d.fd)
	}
	fs.vfsfs.VirtualFilesystem().PutAnonBlockDevMinor(fs.devMinor)
}

// Sync implements vfs.FilesystemImpl. The sentry may not call syncfs, but one
// fsync commits the whole journal.
func (fs *filesystem) Sync(ctx context.Context) error {
	if fs.enter(ctx) != nil {
		return nil
	}
	fs.treeMu.Lock()
	var written []*file
	for f := range fs.files {
		if f.vfsfd.IsWritable() && f.vfsfd.TryIncRef() {
			written = append(written, f)
		}
	}
	fs.treeMu.Unlock()
	for _, f := range written {
		_ = unix.Fsync(f.fd)
		f.vfsfd.DecRef(ctx)
	}
	return fs.root.opened(unix.O_RDONLY, unix.Fsync)
}

// DrainDentryCache implements vfs.FilesystemImpl.
func (*filesystem) DrainDentryCache(context.Context) error { return nil }

// MountOptions implements vfs.FilesystemImpl.
func (*filesystem) MountOptions() string { return "" }
