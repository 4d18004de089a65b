package volumefs

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fsutil"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/socket/unix/transport"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// access is what permissions are judged by. The sentry is root to the host, so
// the judging is all done here.
type access struct {
	mode  linux.FileMode
	owner auth.KUID
	group auth.KGID
}

func (d *dentry) access() (access, error) {
	stat, err := statFD(d.fd)
	return access{linux.FileMode(stat.Mode), auth.KUID(stat.Uid), auth.KGID(stat.Gid)}, err
}

func (d *dentry) permits(creds *auth.Credentials, want vfs.AccessTypes) error {
	a, err := d.access()
	if err != nil {
		return err
	}
	return vfs.GenericCheckPermissions(creds, want, a.mode, nil, a.owner, a.group)
}

func (d *dentry) permitsRemoval(creds *auth.Credentials, child *dentry) error {
	if err := d.permits(creds, vfs.MayWrite|vfs.MayExec); err != nil {
		return err
	}
	dir, err := d.access()
	if err != nil {
		return err
	}
	entry, err := child.access()
	if err != nil {
		return err
	}
	return vfs.CheckDeleteSticky(creds, dir.mode, dir.owner, entry.owner, entry.group)
}

// AccessAt implements vfs.FilesystemImpl.
func (*filesystem) AccessAt(ctx context.Context, rp *vfs.ResolvingPath, creds *auth.Credentials, want vfs.AccessTypes) error {
	_, err := at(ctx, rp, func(d *dentry) (any, error) {
		if err := d.permits(creds, want); err != nil {
			return nil, err
		}
		return nil, vfs.CheckMountAccess(rp, want, d.fileType)
	})
	return err
}

// StatAt implements vfs.FilesystemImpl.
func (fs *filesystem) StatAt(ctx context.Context, rp *vfs.ResolvingPath, _ vfs.StatOptions) (linux.Statx, error) {
	return at(ctx, rp, func(d *dentry) (linux.Statx, error) {
		s, err := statFD(d.fd)
		when := func(t unix.StatxTimestamp) linux.StatxTimestamp {
			return linux.StatxTimestamp{Sec: t.Sec, Nsec: t.Nsec}
		}
		stat := linux.Statx{
			Mask: linux.STATX_BASIC_STATS | linux.STATX_BTIME,
			Mode: s.Mode, UID: s.Uid, GID: s.Gid, Nlink: s.Nlink, Ino: s.Ino,
			Size: s.Size, Blocks: s.Blocks, Blksize: s.Blksize,
			Atime: when(s.Atime), Btime: when(s.Btime), Ctime: when(s.Ctime), Mtime: when(s.Mtime),
			DevMajor: linux.UNNAMED_MAJOR, DevMinor: fs.devMinor,
		}
		rp.AddMountRootAttr(&d.vfsd, &stat)
		return stat, err
	})
}

// StatFSAt implements vfs.FilesystemImpl.
func (fs *filesystem) StatFSAt(ctx context.Context, rp *vfs.ResolvingPath) (linux.Statfs, error) {
	return at(ctx, rp, func(*dentry) (linux.Statfs, error) {
		var s unix.Statfs_t
		err := unix.Fstatfs(fs.root.fd, &s)
		return linux.Statfs{
			// Programs take this type for a network file system, whose watches miss changes.
			Type:      linux.V9FS_MAGIC,
			BlockSize: s.Bsize, FragmentSize: s.Bsize, NameLength: uint64(s.Namelen),
			Blocks: s.Blocks, BlocksFree: s.Bfree, BlocksAvailable: s.Bavail,
			Files: s.Files, FilesFree: s.Ffree,
		}, err
	})
}

// ReadlinkAt implements vfs.FilesystemImpl.
func (*filesystem) ReadlinkAt(ctx context.Context, rp *vfs.ResolvingPath) (string, error) {
	return at(ctx, rp, func(d *dentry) (string, error) {
		if d.fileType != linux.ModeSymlink {
			return "", linuxerr.EINVAL
		}
		return readlink(d.fd, "")
	})
}

// SetStatAt implements vfs.FilesystemImpl.
func (*filesystem) SetStatAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.SetStatOptions) error {
	return changeAt(ctx, rp, func(d *dentry) error {
		a, err := d.access()
		if err != nil {
			return err
		}
		if err := vfs.CheckSetStat(ctx, rp.Credentials(), &opts, a.mode, nil, a.owner, a.group); err != nil {
			return err
		}
		if err := d.setStat(&opts.Stat); err != nil {
			return err
		}
		if events := vfs.InotifyEventFromStatMask(opts.Stat.Mask); events != 0 {
			d.InotifyWithParent(ctx, events, 0, vfs.InodeEvent)
		}
		return nil
	})
}

func (d *dentry) setStat(to *linux.Statx) (err error) {
	set := func(mask uint32, change func() error) {
		if err == nil && to.Mask&mask != 0 {
			err = change()
		}
	}
	when := func(mask uint32, t linux.StatxTimestamp) unix.Timespec {
		if to.Mask&mask == 0 {
			return unix.Timespec{Nsec: unix.UTIME_OMIT}
		}
		return unix.Timespec{Sec: t.Sec, Nsec: int64(t.Nsec)}
	}
	set(linux.STATX_SIZE, func() error {
		return d.opened(unix.O_WRONLY, func(fd int) error { return unix.Ftruncate(fd, int64(to.Size)) })
	})
	set(linux.STATX_UID, func() error { return chown(d.fd, int(to.UID), -1) })
	set(linux.STATX_GID, func() error { return chown(d.fd, -1, int(to.GID)) })
	set(linux.STATX_MODE, func() error { return chmod(d.fd, uint32(to.Mode)) })
	set(linux.STATX_ATIME|linux.STATX_MTIME, func() error {
		times := [2]unix.Timespec{when(linux.STATX_ATIME, to.Atime), when(linux.STATX_MTIME, to.Mtime)}
		return fsutil.Utimensat(procSelfFD, strconv.Itoa(d.fd), times, 0)
	})
	return err
}

func chmod(fd int, mode uint32) error { return unix.Fchmodat(procSelfFD, strconv.Itoa(fd), mode, 0) }

func chown(fd, owner, group int) error {
	return unix.Fchownat(fd, "", owner, group, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
}

// guestAttribute reports whether the guest may have an extended attribute. Other
// namespaces would carry privileges from one sandbox to the next.
func guestAttribute(name string) bool {
	return strings.HasPrefix(name, linux.XATTR_USER_PREFIX) && name != stampAttribute
}

func (d *dentry) withAttribute(creds *auth.Credentials, want vfs.AccessTypes, name string, use func(fd int) error) error {
	if !guestAttribute(name) {
		return linuxerr.EOPNOTSUPP
	}
	a, err := d.access()
	if err != nil {
		return err
	}
	if err := vfs.CheckXattrPermissions(creds, want, a.mode, a.owner, name); err != nil {
		return err
	}
	if err := d.permits(creds, want); err != nil {
		return err
	}
	return d.opened(unix.O_RDONLY, use)
}

// attributeBytes is one block, which is all that ext4 gives a file's attributes.
const attributeBytes = 4096

// ListXattrAt implements vfs.FilesystemImpl.
func (*filesystem) ListXattrAt(ctx context.Context, rp *vfs.ResolvingPath, _ uint64) ([]string, error) {
	return at(ctx, rp, func(d *dentry) (names []string, err error) {
		if d.fileType == linux.ModeSymlink {
			return nil, nil
		}
		err = d.opened(unix.O_RDONLY, func(fd int) error {
			buf := make([]byte, 2*attributeBytes)
			n, err := unix.Flistxattr(fd, buf)
			names = strings.Split(string(buf[:max(n, 0)]), "\x00")
			return err
		})
		return slices.DeleteFunc(names, func(name string) bool { return !guestAttribute(name) }), err
	})
}

// GetXattrAt implements vfs.FilesystemImpl.
func (*filesystem) GetXattrAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.GetXattrOptions) (string, error) {
	return at(ctx, rp, func(d *dentry) (value string, err error) {
		err = d.withAttribute(rp.Credentials(), vfs.MayRead, opts.Name, func(fd int) (err error) {
			value, err = getAttribute(fd, opts.Name)
			return err
		})
		return value, err
	})
}

func getAttribute(fd int, name string) (string, error) {
	buf := make([]byte, attributeBytes)
	n, err := unix.Fgetxattr(fd, name, buf)
	return string(buf[:max(n, 0)]), err
}

// SetXattrAt implements vfs.FilesystemImpl.
func (*filesystem) SetXattrAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.SetXattrOptions) error {
	return changeAttributeAt(ctx, rp, opts.Name, func(fd int) error {
		return unix.Fsetxattr(fd, opts.Name, []byte(opts.Value), int(opts.Flags))
	})
}

// RemoveXattrAt implements vfs.FilesystemImpl.
func (*filesystem) RemoveXattrAt(ctx context.Context, rp *vfs.ResolvingPath, name string) error {
	return changeAttributeAt(ctx, rp, name, func(fd int) error { return unix.Fremovexattr(fd, name) })
}

func changeAttributeAt(ctx context.Context, rp *vfs.ResolvingPath, name string, change func(fd int) error) error {
	return changeAt(ctx, rp, func(d *dentry) error {
		if err := d.withAttribute(rp.Credentials(), vfs.MayWrite, name, change); err != nil {
			return err
		}
		d.InotifyWithParent(ctx, linux.IN_ATTRIB, 0, vfs.InodeEvent)
		return nil
	})
}

// GetPosixACLAt implements vfs.FilesystemImpl.
func (*filesystem) GetPosixACLAt(ctx context.Context, rp *vfs.ResolvingPath, _ vfs.ACLType) (*vfs.PosixACL, error) {
	return at(ctx, rp, func(*dentry) (*vfs.PosixACL, error) { return nil, nil })
}

// SetPosixACLAt implements vfs.FilesystemImpl.
func (*filesystem) SetPosixACLAt(ctx context.Context, rp *vfs.ResolvingPath, _ vfs.ACLType, _ *vfs.PosixACL, _ bool) (*vfs.PosixACL, linux.FileMode, error) {
	return nil, 0, changeAt(ctx, rp, func(*dentry) error { return linuxerr.EOPNOTSUPP })
}

// BoundEndpointAt implements vfs.FilesystemImpl.
func (*filesystem) BoundEndpointAt(ctx context.Context, rp *vfs.ResolvingPath, _ vfs.BoundEndpointOptions) (transport.BoundEndpoint, error) {
	return at(ctx, rp, func(*dentry) (transport.BoundEndpoint, error) { return nil, linuxerr.ECONNREFUSED })
}
