package volumefs

import (
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fsutil"
	sentryfs "gvisor.dev/gvisor/pkg/sentry/fsutil"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
	"gvisor.dev/gvisor/pkg/sentry/limits"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/usermem"
)

// file is an open file or directory. It has a descriptor of the host to itself,
// and so leaves its position to the host.
type file struct {
	vfs.FileDescriptionDefaultImpl
	vfs.DentryMetadataFileDescriptionImpl

	vfsfd  vfs.FileDescription
	dentry *dentry
	// fd is closed by pages, once nothing maps it.
	fd          int
	pages       sentryfs.MmapCachedFile
	savedOffset int64

	listingMu sync.Mutex

	mappingsMu sync.Mutex
	mappings   memmap.MappingSet
}

// atPosition is the offset that stands for a descriptor's own position.
const atPosition = -1

// enter comes before every use of fd.
func (f *file) enter(ctx context.Context) error {
	if err := f.dentry.fs.enter(ctx); err != nil {
		return err
	}
	if f.fd == noFD {
		return linuxerr.ESTALE
	}
	return nil
}

// Release implements vfs.FileDescriptionImpl.
func (f *file) Release(context.Context) {
	fs := f.dentry.fs
	fs.stateMu.Lock()
	defer fs.stateMu.Unlock()
	fs.treeMu.Lock()
	delete(fs.files, f)
	fs.treeMu.Unlock()
	f.pages.MappableRelease()
}

// Read implements vfs.FileDescriptionImpl.
func (f *file) Read(ctx context.Context, dst usermem.IOSequence, opts vfs.ReadOptions) (int64, error) {
	return f.PRead(ctx, dst, atPosition, opts)
}

// PRead implements vfs.FileDescriptionImpl.
func (f *file) PRead(ctx context.Context, dst usermem.IOSequence, offset int64, opts vfs.ReadOptions) (int64, error) {
	if err := f.enter(ctx); err != nil {
		return 0, err
	}
	host := hostfd.GetReadWriterAt(int32(f.fd), offset, opts.Flags)
	defer hostfd.PutReadWriterAt(host)
	return dst.CopyOutFrom(ctx, host)
}

// Write implements vfs.FileDescriptionImpl.
func (f *file) Write(ctx context.Context, src usermem.IOSequence, opts vfs.WriteOptions) (int64, error) {
	return f.PWrite(ctx, src, atPosition, opts)
}

// PWrite implements vfs.FileDescriptionImpl.
func (f *file) PWrite(ctx context.Context, src usermem.IOSequence, offset int64, opts vfs.WriteOptions) (int64, error) {
	if err := f.enter(ctx); err != nil {
		return 0, err
	}
	src, err := f.withinSizeLimit(ctx, src, offset)
	if err != nil {
		return 0, err
	}
	// The host finds the end, so appends from several sandboxes do not overlap.
	if f.vfsfd.StatusFlags()&linux.O_APPEND != 0 {
		opts.Flags |= unix.RWF_APPEND
	}
	host := hostfd.GetReadWriterAt(int32(f.fd), offset, opts.Flags)
	defer hostfd.PutReadWriterAt(host)
	return src.CopyInTo(ctx, host)
}

// withinSizeLimit cuts a write to the caller's RLIMIT_FSIZE, which the host does not know.
func (f *file) withinSizeLimit(ctx context.Context, src usermem.IOSequence, offset int64) (_ usermem.IOSequence, err error) {
	if limits.FromContextOrDie(ctx).Get(limits.FileSize).Cur == limits.Infinity {
		return src, nil
	}
	if f.vfsfd.StatusFlags()&linux.O_APPEND != 0 {
		var stat unix.Statx_t
		stat, err = statFD(f.fd)
		offset = int64(stat.Size)
	} else if offset == atPosition {
		offset, err = unix.Seek(f.fd, 0, unix.SEEK_CUR)
	}
	if err != nil {
		return src, err
	}
	size, err := vfs.CheckLimit(ctx, offset, src.NumBytes())
	return src.TakeFirst64(size), err
}

// Seek implements vfs.FileDescriptionImpl.
func (f *file) Seek(ctx context.Context, offset int64, whence int32) (int64, error) {
	if err := f.enter(ctx); err != nil {
		return 0, err
	}
	return unix.Seek(f.fd, offset, int(whence))
}

// Allocate implements vfs.FileDescriptionImpl.
func (f *file) Allocate(ctx context.Context, mode, offset, length uint64) error {
	if err := f.enter(ctx); err != nil {
		return err
	}
	if mode != 0 {
		return linuxerr.EOPNOTSUPP
	}
	return unix.Fallocate(f.fd, 0, int64(offset), int64(length))
}

// Sync implements vfs.FileDescriptionImpl.
func (f *file) Sync(ctx context.Context, opts vfs.SyncOptions) error {
	if err := f.enter(ctx); err != nil {
		return err
	}
	// A slow disk is no stuck task.
	ctx.UninterruptibleSleepStart()
	defer ctx.UninterruptibleSleepFinish()
	if opts.DataOnly {
		return unix.Fdatasync(f.fd)
	}
	return unix.Fsync(f.fd)
}

// IterDirents implements vfs.FileDescriptionImpl.
func (f *file) IterDirents(ctx context.Context, callback vfs.IterDirentsCallback) error {
	f.listingMu.Lock()
	defer f.listingMu.Unlock()
	position, err := f.Seek(ctx, 0, unix.SEEK_CUR)
	if err != nil {
		return err
	}
	buf := make([]byte, 8<<10)
	for {
		n, err := unix.Getdents(f.fd, buf)
		if n <= 0 {
			return err
		}
		fsutil.ParseDirents(buf[:n], func(ino uint64, next int64, fileType uint8, name string, _ uint16) {
			if err != nil {
				return
			}
			if err = callback.Handle(vfs.Dirent{Name: name, Type: fileType, Ino: ino, NextOff: next}); err == nil {
				position = next
			}
		})
		if err != nil {
			// The caller's buffer is full, and the rest is for its next call.
			_, _ = unix.Seek(f.fd, position, unix.SEEK_SET)
			return err
		}
	}
}
