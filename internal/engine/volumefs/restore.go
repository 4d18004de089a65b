package volumefs

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/gohacks"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// maxDeletedBytes bounds the files that are open but deleted at a save. They
// end with their descriptors, so they are copied into the state through memory.
const maxDeletedBytes = 256 << 20

type deletedFile struct {
	// content is a string because gVisor saves a slice as one object for each byte.
	content            string
	mode, owner, group uint32
}

// enter comes before every call that touches the volume. A guest may be
// restored before its volume is there, so it is here that a restore is finished.
func (fs *filesystem) enter(ctx context.Context) error {
	if !fs.settled.Load() {
		if err := fs.settle(); err != nil {
			return err
		}
	}
	if fs.anyLost.Load() && fs.holdsLostLock(ctx) {
		return linuxerr.EIO
	}
	return nil
}

func (fs *filesystem) settle() error {
	fs.stateMu.Lock()
	defer fs.stateMu.Unlock()
	if fs.settled.Load() {
		return nil
	}
	fs.lockMu.Lock()
	defer fs.lockMu.Unlock()
	if !fs.attached {
		if err := fs.attach(); err != nil {
			return linuxerr.ESTALE
		}
		fs.retakeLocksLocked()
		fs.attached = true
	}
	fs.claimLocksLocked()
	fs.settled.Store(true)
	return nil
}

// PrepareSave implements vfs.FilesystemImplSaveRestoreExtension.
func (fs *filesystem) PrepareSave(context.Context, vfs.PrepareSaveOptions) error {
	if !fs.attached {
		return nil // What the last save noted still stands.
	}
	fs.settled.Store(false)
	top, err := readlink(procSelfFD, strconv.Itoa(fs.root.fd))
	if err != nil {
		return err
	}
	room := uint64(maxDeletedBytes)
	for d := range fs.dentries {
		if err := d.prepareSave(top, &room); err != nil {
			return fmt.Errorf("saving %q of a volume: %w", d.name, err)
		}
	}
	for f := range fs.files {
		f.savedOffset, _ = unix.Seek(f.fd, 0, unix.SEEK_CUR)
	}
	for _, l := range fs.locks {
		l.savedStamp = ""
		if !l.lost && l.dentry.savedDeleted == nil {
			l.savedStamp = l.currentStamp()
		}
	}
	return nil
}

func (d *dentry) prepareSave(top string, room *uint64) error {
	d.savedPath, d.savedDeleted = "", nil
	if d.fd == noFD || d == d.fs.root {
		return nil
	}
	stat, err := statFD(d.fd)
	if err != nil {
		return err
	}
	if stat.Nlink > 0 || d.fileType != linux.ModeRegular {
		// The host knows of renames that other sandboxes made.
		path, _ := readlink(procSelfFD, strconv.Itoa(d.fd))
		if below, ok := strings.CutPrefix(path, top+"/"); ok {
			d.savedPath = below
		}
		return nil
	}
	if stat.Size > *room {
		return fmt.Errorf("files that are deleted but still open hold more than %d MiB", maxDeletedBytes>>20)
	}
	*room -= stat.Size
	return d.opened(unix.O_RDONLY, func(fd int) error {
		content := make([]byte, stat.Size)
		n, err := unix.Pread(fd, content, 0)
		d.savedDeleted = &deletedFile{gohacks.StringFromImmutableBytes(content[:max(n, 0)]), uint32(stat.Mode), stat.Uid, stat.Gid}
		return err
	})
}

// BeforeResume implements vfs.FilesystemImplSaveRestoreExtension.
func (fs *filesystem) BeforeResume(context.Context) {
	if fs.attached {
		for d := range fs.dentries {
			d.savedDeleted = nil
		}
	}
}

// CompleteRestore implements vfs.FilesystemImplSaveRestoreExtension.
func (fs *filesystem) CompleteRestore(context.Context, vfs.CompleteRestoreOptions) error {
	for d := range fs.dentries {
		d.fd = noFD
	}
	for f := range fs.files {
		f.fd = noFD
		f.pages.SetFD(noFD)
	}
	for _, l := range fs.locks {
		l.fd = noFD
	}
	return nil
}

// attach opens again all that can still be found.
func (fs *filesystem) attach() error {
	root, err := fs.openArea(filesArea)
	if err != nil {
		return err
	}
	fs.treeMu.Lock()
	defer fs.treeMu.Unlock()
	fs.root.fd = root
	for d := range fs.dentries {
		switch {
		case d.savedDeleted != nil:
			d.restoreDeleted()
		case d.savedPath != "":
			d.findAgain()
		}
	}
	for f := range fs.files {
		if f.fd, err = reopen(f.dentry.fd, int(f.vfsfd.StatusFlags()&keptFlags)); err == nil {
			f.pages.SetFD(f.fd)
			_, _ = unix.Seek(f.fd, f.savedOffset, unix.SEEK_SET)
		}
	}
	return nil
}

func (d *dentry) findAgain() {
	d.fd, _ = openBelow(d.fs.root.fd, d.savedPath)
	if stat, err := statFD(d.fd); err != nil || identify(&stat) != d.id {
		closeFD(&d.fd)
	}
}

// restoreDeleted gives this copy of the sandbox a file of its own, with no name.
func (d *dentry) restoreDeleted() {
	saved := d.savedDeleted
	d.savedDeleted = nil
	scratch, err := d.fs.openArea(scratchArea)
	if err != nil {
		return
	}
	defer closeFD(&scratch)
	name := rand.Text()
	fd, err := unix.Openat(scratch, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, saved.mode)
	if err != nil {
		return
	}
	defer closeFD(&fd)
	_ = unix.Unlinkat(scratch, name, 0)
	if n, _ := unix.Write(fd, gohacks.ImmutableBytesFromString(saved.content)); n != len(saved.content) || chown(fd, int(saved.owner), int(saved.group)) != nil {
		return
	}
	if stat, err := statFD(fd); err == nil {
		d.id = identify(&stat)
		d.fd, _ = reopen(fd, unix.O_PATH)
	}
}
