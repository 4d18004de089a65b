package volumefs

import (
	"crypto/rand"
	"strconv"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fsutil"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// create has the host add a name to d, if the caller may.
func (d *dentry) create(ctx context.Context, rp *vfs.ResolvingPath, name string, event uint32, onHost func() error) error {
	// As in Linux, a name that is taken comes before any other error.
	if _, err := fsutil.StatAt(d.fd, name); err == nil {
		return linuxerr.EEXIST
	}
	if rp.MustBeDir() && event&linux.IN_ISDIR == 0 {
		return linuxerr.ENOENT
	}
	err := writing(rp, func() error {
		if err := d.permits(rp.Credentials(), vfs.MayWrite); err != nil {
			return err
		}
		return onHost()
	})
	if err == nil {
		d.watches.Notify(ctx, name, event, 0, vfs.InodeEvent, false)
	}
	return err
}

// A maker has the host make an entry, which is then root's.
type maker func(dir int, name string) error

func regularFile(mode linux.FileMode) maker {
	return func(dir int, name string) error { return unix.Mknodat(dir, name, uint32(mode|linux.ModeRegular), 0) }
}

// makeChild gives an O_PATH descriptor. The entry gets its name only once it is the
// caller's, or another process that makes the same one would be refused its use.
func (d *dentry) makeChild(creds *auth.Credentials, name string, makeEntry maker) (int, error) {
	scratch, err := d.fs.openArea(scratchArea)
	if err != nil {
		return noFD, err
	}
	defer closeFD(&scratch)
	passing := rand.Text()
	if err := makeEntry(scratch, passing); err != nil {
		return noFD, err
	}
	fd, err := openChild(scratch, passing)
	if err == nil {
		err = d.own(creds, fd)
	}
	if err == nil {
		err = fsutil.RenameAt2(scratch, passing, d.fd, name, unix.RENAME_NOREPLACE)
	}
	if err != nil {
		closeFD(&fd)
		if unix.Unlinkat(scratch, passing, 0) != nil {
			_ = unix.Unlinkat(scratch, passing, unix.AT_REMOVEDIR) // The next mount clears what is left.
		}
	}
	return fd, err
}

// own gives an entry that is meant for d to the caller.
func (d *dentry) own(creds *auth.Credentials, fd int) error {
	dir, err := d.access()
	if err != nil {
		return err
	}
	if dir.mode&unix.S_ISGID == 0 {
		return chown(fd, int(creds.FilesystemKUID), int(creds.FilesystemKGID))
	}
	if err := chown(fd, int(creds.FilesystemKUID), int(dir.group)); err != nil {
		return err
	}
	entry, err := statFD(fd)
	if err != nil || entry.Mode&unix.S_IFMT != unix.S_IFDIR {
		return err
	}
	return chmod(fd, uint32(entry.Mode)|unix.S_ISGID)
}

func createAt(ctx context.Context, rp *vfs.ResolvingPath, event uint32, makeEntry maker) error {
	return inParent(ctx, rp, linuxerr.EEXIST, func(dir *dentry, name string) error {
		return dir.create(ctx, rp, name, event, func() error {
			fd, err := dir.makeChild(rp.Credentials(), name, makeEntry)
			closeFD(&fd)
			return err
		})
	})
}

// MkdirAt implements vfs.FilesystemImpl.
func (*filesystem) MkdirAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.MkdirOptions) error {
	return createAt(ctx, rp, linux.IN_CREATE|linux.IN_ISDIR, func(dir int, name string) error {
		return unix.Mkdirat(dir, name, uint32(opts.Mode))
	})
}

// SymlinkAt implements vfs.FilesystemImpl.
func (*filesystem) SymlinkAt(ctx context.Context, rp *vfs.ResolvingPath, target string) error {
	return createAt(ctx, rp, linux.IN_CREATE, func(dir int, name string) error {
		return unix.Symlinkat(target, dir, name)
	})
}

// MknodAt implements vfs.FilesystemImpl. A volume holds no sockets, pipes or devices.
func (*filesystem) MknodAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.MknodOptions) error {
	return createAt(ctx, rp, linux.IN_CREATE, func(dir int, name string) error {
		if kind := opts.Mode.FileType(); kind != 0 && kind != linux.ModeRegular {
			return linuxerr.EPERM
		}
		return regularFile(opts.Mode)(dir, name)
	})
}

// LinkAt implements vfs.FilesystemImpl.
func (*filesystem) LinkAt(ctx context.Context, rp *vfs.ResolvingPath, vd vfs.VirtualDentry) error {
	return inParent(ctx, rp, linuxerr.EEXIST, func(dir *dentry, name string) error {
		return dir.create(ctx, rp, name, linux.IN_CREATE, func() error {
			if rp.Mount() != vd.Mount() {
				return linuxerr.EXDEV
			}
			old := vd.Dentry().Impl().(*dentry)
			a, err := old.access()
			if err != nil {
				return err
			}
			if err := vfs.MayLink(rp.Credentials(), a.mode, nil, a.owner, a.group); err != nil {
				return err
			}
			return unix.Linkat(procSelfFD, strconv.Itoa(old.fd), dir.fd, name, unix.AT_SYMLINK_FOLLOW)
		})
	})
}
