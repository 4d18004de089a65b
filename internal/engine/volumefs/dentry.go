package volumefs

import (
	"errors"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fspath"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// dentry is a file that the guest is using or watching. It goes when that ends.
type dentry struct {
	vfsd     vfs.Dentry
	fs       *filesystem
	fileType linux.FileMode
	watches  vfs.Watches
	// fd is an O_PATH descriptor.
	fd int
	id identity

	// Each dentry holds a reference on its parent.
	refs     int
	parent   *dentry
	name     string
	children map[string]*dentry

	// A save notes where the file is, or else what a deleted one holds.
	savedPath    string
	savedDeleted *deletedFile
}

// newDentry takes over fd.
func (fs *filesystem) newDentry(fd int) (*dentry, error) {
	stat, err := statFD(fd)
	if err != nil {
		closeFD(&fd)
		return nil, err
	}
	d := &dentry{fs: fs, fd: fd, id: identify(&stat), fileType: linux.FileMode(stat.Mode).FileType(), refs: 1}
	d.vfsd.Init(d)
	return d, nil
}

func (d *dentry) isDir() bool { return d.fileType == linux.ModeDirectory }

// child asks the host what has that name now, and returns it with a reference.
func (d *dentry) child(ctx context.Context, name string) (*dentry, error) {
	if d.fd == noFD {
		return nil, linuxerr.ESTALE
	}
	if err := checkRoom(); err != nil {
		return nil, err
	}
	d.fs.renameMu.RLock()
	var found, replaced *dentry
	fd, err := openChild(d.fd, name)
	if err == nil {
		found, err = d.fs.newDentry(fd)
	}
	if err == nil || errors.Is(err, unix.ENOENT) {
		found, replaced = d.setChild(name, found)
	}
	d.fs.renameMu.RUnlock()
	replaced.discard(ctx)
	return found, err
}

// setChild notes that name is a new dentry's file, or nothing if that is nil. It
// returns the dentry to use for the file and any that had the name before, each
// with a reference.
func (d *dentry) setChild(name string, found *dentry) (child, replaced *dentry) {
	d.fs.treeMu.Lock()
	defer d.fs.treeMu.Unlock()
	known := d.children[name]
	if known != nil {
		known.refs++
		if found != nil && known.id == found.id && known.fd != noFD {
			closeFD(&found.fd)
			return known, nil
		}
		delete(d.children, name)
	}
	if found != nil {
		d.fs.dentries[found] = struct{}{}
		d.addChildLocked(name, found)
	}
	return found, known
}

func (d *dentry) addChildLocked(name string, child *dentry) {
	if d.children == nil {
		d.children = map[string]*dentry{}
	}
	d.children[name] = child
	d.refs++
	child.parent, child.name = d, name
}

// discard drops a reference on a dentry whose name another sandbox has taken away.
func (d *dentry) discard(ctx context.Context) {
	if d == nil {
		return
	}
	for _, mount := range d.fs.vfsfs.VirtualFilesystem().InvalidateDentry(ctx, &d.vfsd) {
		mount.DecRef(ctx)
	}
	d.DecRef(ctx)
}

func (d *dentry) place() (parent *dentry, name string) {
	d.fs.treeMu.Lock()
	defer d.fs.treeMu.Unlock()
	return d.parent, d.name
}

// opened calls use with a descriptor that can do more than O_PATH allows.
func (d *dentry) opened(flags int, use func(fd int) error) error {
	if !d.isDir() && d.fileType != linux.ModeRegular {
		return linuxerr.EOPNOTSUPP
	}
	fd, err := reopen(d.fd, flags)
	if err != nil {
		return err
	}
	defer closeFD(&fd)
	return use(fd)
}

// IncRef implements vfs.DentryImpl.
func (d *dentry) IncRef() {
	d.fs.treeMu.Lock()
	defer d.fs.treeMu.Unlock()
	d.refs++
}

// TryIncRef implements vfs.DentryImpl.
func (d *dentry) TryIncRef() bool {
	d.fs.treeMu.Lock()
	defer d.fs.treeMu.Unlock()
	if d.refs == 0 {
		return false
	}
	d.refs++
	return true
}

// DecRef implements vfs.DentryImpl.
func (d *dentry) DecRef(ctx context.Context) {
	d.fs.treeMu.Lock()
	d.refs--
	d.fs.treeMu.Unlock()
	d.OnZeroWatches(ctx)
}

// OnZeroWatches implements vfs.DentryImpl. It destroys d if nothing needs it.
func (d *dentry) OnZeroWatches(ctx context.Context) {
	fs, dead, watched := d.fs, d.vfsd.IsDead(), d.watches.Size() > 0
	fs.treeMu.Lock()
	_, live := fs.dentries[d]
	if !live || d.refs > 0 || d == fs.root || watched && !dead {
		fs.treeMu.Unlock()
		return
	}
	delete(fs.dentries, d)
	if d.parent.children[d.name] == d {
		delete(d.parent.children, d.name)
	}
	fs.treeMu.Unlock()
	closeFD(&d.fd)
	d.watches.HandleDeletion(ctx)
	d.parent.DecRef(ctx)
}

// InotifyWithParent implements vfs.DentryImpl.
func (d *dentry) InotifyWithParent(ctx context.Context, events, cookie uint32, kind vfs.EventType) {
	if d.isDir() {
		events |= linux.IN_ISDIR
	}
	if parent, name := d.place(); parent != nil {
		parent.watches.Notify(ctx, name, events, cookie, kind, d.vfsd.IsDead())
	}
	d.watches.Notify(ctx, "", events, cookie, kind, d.vfsd.IsDead())
}

// Watches implements vfs.DentryImpl.
func (d *dentry) Watches() *vfs.Watches { return &d.watches }

// LandlockSlot implements vfs.DentryImpl. No rule can name a file of a volume.
func (*dentry) LandlockSlot() vfs.LandlockSlot { return nil }

// WalkAncestors implements vfs.FilesystemImpl.
func (*filesystem) WalkAncestors(from *vfs.Dentry, visit func(*vfs.Dentry) bool) {
	for d := from.Impl().(*dentry); d != nil && visit(&d.vfsd); {
		d, _ = d.place()
	}
}

// IsDescendant implements vfs.FilesystemImpl.
func (fs *filesystem) IsDescendant(root, vd vfs.VirtualDentry) (below bool) {
	fs.WalkAncestors(vd.Dentry(), func(d *vfs.Dentry) bool {
		below = d == root.Dentry()
		return !below
	})
	return below
}

// PrependPath implements vfs.FilesystemImpl.
func (*filesystem) PrependPath(_ context.Context, root, vd vfs.VirtualDentry, b *fspath.Builder) error {
	mount := vd.Mount()
	for d := vd.Dentry().Impl().(*dentry); ; {
		parent, name := d.place()
		switch {
		case mount == root.Mount() && &d.vfsd == root.Dentry():
			return vfs.PrependPathAtVFSRootError{}
		case mount != nil && &d.vfsd == mount.Root():
			return nil
		case parent == nil:
			return vfs.PrependPathAtNonMountRootError{}
		}
		b.PrependComponent(name)
		d = parent
	}
}
