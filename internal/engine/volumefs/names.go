package volumefs

import (
	"errors"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fsutil"
	"gvisor.dev/gvisor/pkg/refs"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// removable returns, with a reference, a child that the caller may take out of d.
func (d *dentry) removable(ctx context.Context, creds *auth.Credentials, name string) (*dentry, error) {
	child, err := d.child(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := d.permitsRemoval(creds, child); err != nil {
		child.DecRef(ctx)
		return nil, err
	}
	return child, nil
}

// UnlinkAt implements vfs.FilesystemImpl.
func (fs *filesystem) UnlinkAt(ctx context.Context, rp *vfs.ResolvingPath) error {
	return fs.removeAt(ctx, rp, linuxerr.EISDIR, 0)
}

// RmdirAt implements vfs.FilesystemImpl.
func (fs *filesystem) RmdirAt(ctx context.Context, rp *vfs.ResolvingPath) error {
	return fs.removeAt(ctx, rp, linuxerr.EINVAL, unix.AT_REMOVEDIR)
}

func (fs *filesystem) removeAt(ctx context.Context, rp *vfs.ResolvingPath, unnamed error, flags int) error {
	return inParent(ctx, rp, unnamed, func(dir *dentry, name string) error {
		child, err := dir.removable(ctx, rp.Credentials(), name)
		if err != nil {
			return err
		}
		defer child.DecRef(ctx)
		if rp.MustBeDir() && !child.isDir() {
			return linuxerr.ENOTDIR
		}
		err = fs.rearrange(ctx, rp, func(mounts *vfs.MountNamespace) ([]refs.RefCounter, error) {
			vfsObj := rp.VirtualFilesystem()
			if err := vfsObj.PrepareDeleteDentry(mounts, &child.vfsd); err != nil {
				return nil, err
			}
			if err := unix.Unlinkat(dir.fd, name, flags); err != nil {
				vfsObj.AbortDeleteDentry(&child.vfsd)
				return nil, err
			}
			fs.treeMu.Lock()
			delete(dir.children, name)
			fs.treeMu.Unlock()
			return vfsObj.CommitDeleteDentry(ctx, &child.vfsd), nil
		})
		switch {
		case err != nil:
		case child.isDir():
			dir.watches.Notify(ctx, name, linux.IN_DELETE|linux.IN_ISDIR, 0, vfs.InodeEvent, true)
		default:
			vfs.InotifyRemoveChild(ctx, &child.watches, &dir.watches, name)
		}
		return err
	})
}

// rearrange runs a change of the tree alone, then drops the references that it returns.
func (fs *filesystem) rearrange(ctx context.Context, rp *vfs.ResolvingPath, change func(*vfs.MountNamespace) ([]refs.RefCounter, error)) error {
	mounts := vfs.MountNamespaceFromContext(ctx)
	defer mounts.DecRef(ctx)
	return writing(rp, func() error {
		fs.renameMu.Lock()
		released, err := change(mounts)
		fs.renameMu.Unlock()
		for _, ref := range released {
			ref.DecRef(ctx)
		}
		return err
	})
}

// RenameAt implements vfs.FilesystemImpl.
func (fs *filesystem) RenameAt(ctx context.Context, rp *vfs.ResolvingPath, oldParent vfs.VirtualDentry, oldName string, opts vfs.RenameOptions) error {
	return inParent(ctx, rp, linuxerr.EBUSY, func(newDir *dentry, newName string) error {
		if opts.Flags&^linux.RENAME_NOREPLACE != 0 {
			return linuxerr.EINVAL
		}
		if rp.Mount() != oldParent.Mount() {
			return linuxerr.EXDEV
		}
		oldDir := oldParent.Dentry().Impl().(*dentry)
		moved, err := oldDir.removable(ctx, rp.Credentials(), oldName)
		if err != nil {
			return err
		}
		defer moved.DecRef(ctx)
		if !moved.isDir() && (opts.MustBeDir || rp.MustBeDir()) {
			return linuxerr.ENOTDIR
		}
		replaced, err := newDir.removable(ctx, rp.Credentials(), newName)
		switch {
		case errors.Is(err, unix.ENOENT):
			err = newDir.permits(rp.Credentials(), vfs.MayWrite)
		case err == nil:
			defer replaced.DecRef(ctx)
			if opts.Flags != 0 {
				return linuxerr.EEXIST
			}
			if replaced.id == moved.id {
				return nil
			}
		}
		if err == nil && moved.isDir() && oldDir != newDir {
			err = moved.permits(rp.Credentials(), vfs.MayWrite) // Its ".." changes.
		}
		if err != nil {
			return err
		}
		err = fs.rearrange(ctx, rp, func(mounts *vfs.MountNamespace) ([]refs.RefCounter, error) {
			return fs.renameLocked(ctx, mounts, moved, replaced, newDir, newName, func() error {
				return fsutil.RenameAt2(oldDir.fd, oldName, newDir.fd, newName, opts.Flags)
			})
		})
		if err == nil {
			vfs.InotifyRename(ctx, &moved.watches, &oldDir.watches, &newDir.watches, oldName, newName, moved.isDir())
		}
		return err
	})
}

func (fs *filesystem) renameLocked(ctx context.Context, mounts *vfs.MountNamespace, moved, replaced, newDir *dentry, newName string, onHost func() error) ([]refs.RefCounter, error) {
	// The host would allow a cycle in this tree if another sandbox has moved a part of it.
	for d := newDir; d != nil; d, _ = d.place() {
		if d == moved {
			return nil, linuxerr.EINVAL
		}
	}
	var replacedVFSD *vfs.Dentry
	if replaced != nil {
		replacedVFSD = &replaced.vfsd
	}
	vfsObj := fs.vfsfs.VirtualFilesystem()
	rename, err := vfsObj.PrepareRenameDentry(mounts, &moved.vfsd, replacedVFSD)
	if err != nil {
		return nil, err
	}
	if err := onHost(); err != nil {
		vfsObj.AbortRenameDentry(&rename, &moved.vfsd, replacedVFSD)
		return nil, err
	}
	vfsObj.RenameBegin(&rename)
	fs.treeMu.Lock()
	left := moved.parent
	if left.children[moved.name] == moved {
		delete(left.children, moved.name)
	}
	newDir.addChildLocked(newName, moved)
	fs.treeMu.Unlock()
	return append(vfsObj.CommitRenameReplaceDentry(ctx, &rename, &moved.vfsd, replacedVFSD), left), nil
}
