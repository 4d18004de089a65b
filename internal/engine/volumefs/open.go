package volumefs

import (
	"errors"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// OpenAt implements vfs.FilesystemImpl.
func (*filesystem) OpenAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (*vfs.FileDescription, error) {
	switch err := checkRoom(); {
	case err != nil:
		return nil, err
	case opts.Flags&linux.O_TMPFILE != 0:
		return nil, linuxerr.EOPNOTSUPP
	case opts.Flags&linux.O_CREAT == 0 || rp.Done():
		return at(ctx, rp, func(d *dentry) (*vfs.FileDescription, error) { return d.openExisting(ctx, rp, opts) })
	}
	return start(rp).openOrCreate(ctx, rp, opts)
}

func (d *dentry) openOrCreate(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (*vfs.FileDescription, error) {
	dir, err := d.walkToParent(ctx, rp)
	if err != nil {
		return nil, err
	}
	defer dir.DecRef(ctx)
	if rp.MustBeDir() {
		return nil, linuxerr.EISDIR
	}
	// An exclusive open follows no link.
	if name := rp.Component(); opts.Flags&linux.O_EXCL != 0 && name != "." && name != ".." {
		if err := dir.permits(rp.Credentials(), vfs.MayExec); err != nil {
			return nil, err
		}
		return dir.createFile(ctx, rp, opts)
	}
	for {
		found, err := dir.step(ctx, rp)
		if err == nil {
			defer found.DecRef(ctx)
			if !rp.Done() {
				return found.openOrCreate(ctx, rp, opts) // Where a symbolic link leads.
			}
			return found.openExisting(ctx, rp, opts)
		}
		if !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
		// Another sandbox may have made the file in the meantime.
		if fd, err := dir.createFile(ctx, rp, opts); !linuxerr.Equals(linuxerr.EEXIST, err) {
			return fd, err
		}
	}
}

func (d *dentry) createFile(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (*vfs.FileDescription, error) {
	name, fd := rp.Component(), noFD
	err := d.create(ctx, rp, name, linux.IN_CREATE, func() (err error) {
		fd, err = d.makeChild(rp.Credentials(), name, regularFile(opts.Mode))
		return err
	})
	if err != nil {
		return nil, err
	}
	// By its descriptor, since the name may be another file's by now.
	created, err := d.fs.newDentry(fd)
	if err != nil {
		return nil, err
	}
	created, replaced := d.setChild(name, created)
	replaced.discard(ctx)
	defer created.DecRef(ctx)
	description, err := created.open(rp, opts.Flags&^linux.O_TRUNC)
	if err == nil {
		description.SetCreated()
	}
	return description, err
}

func (d *dentry) openExisting(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (*vfs.FileDescription, error) {
	const exclusive = linux.O_CREAT | linux.O_EXCL
	if opts.Flags&exclusive == exclusive {
		return nil, linuxerr.EEXIST
	}
	if err := rp.CheckOpenExistingFile(ctx, &d.vfsd, d.fileType, false, &opts); err != nil {
		return nil, err
	}
	if !d.isDir() && d.fileType != linux.ModeRegular {
		return nil, linuxerr.ENXIO
	}
	if err := d.permits(rp.Credentials(), vfs.AccessTypesForOpenFlags(&opts)); err != nil {
		return nil, err
	}
	description, err := d.open(rp, opts.Flags)
	if err == nil && opts.Flags&linux.O_TRUNC != 0 {
		d.InotifyWithParent(ctx, linux.IN_MODIFY, 0, vfs.PathEvent)
	}
	return description, err
}

// keptFlags are the flags of an open that the host's descriptor has too.
const keptFlags = unix.O_ACCMODE | unix.O_SYNC | unix.O_DSYNC

func (d *dentry) open(rp *vfs.ResolvingPath, flags uint32) (*vfs.FileDescription, error) {
	fd, err := reopen(d.fd, int(flags&(keptFlags|unix.O_TRUNC)))
	if err != nil {
		return nil, err
	}
	f := &file{dentry: d, fd: fd}
	options := vfs.FileDescriptionOptions{AllowDirectIO: true, UseDentryMetadata: true}
	if err := f.vfsfd.Init(f, flags, rp.Credentials(), rp.Mount(), &d.vfsd, &options); err != nil {
		closeFD(&fd)
		return nil, err
	}
	f.pages.SetFD(fd)
	d.fs.treeMu.Lock()
	defer d.fs.treeMu.Unlock()
	d.fs.files[f] = struct{}{}
	return &f.vfsfd, nil
}
