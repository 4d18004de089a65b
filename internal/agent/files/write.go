package files

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
)

const (
	fileMode = 0o644
	maxLinks = 40
	// A draft's name says whether it is to replace a file, so that a watch can
	// report what its renaming amounts to.
	draftPrefix        = ".hutch-upload-"
	replacingDraftMark = draftPrefix + "over-"
)

// A draft is a file that is being written. Its target is untouched until commit.
type draft struct {
	descriptor
	who      *actor
	metadata map[string]string
	// target is the path with any last links followed.
	target string
	// name is where the draft lies: beside the target, as the target itself if that
	// is new and all of it is at hand, or nowhere if it is to be copied into the target.
	name string
	mode uint32
	// special is whether the descriptor is a device's, which takes bytes as they come.
	special bool
}

// newDraft begins a file. If it is complete, the caller has all of its bytes.
func (a *actor) newDraft(path string, metadata map[string]string, complete bool) (*draft, error) {
	d := &draft{who: a, metadata: metadata}
	if err := a.do(func() error { return d.create(path, complete) }); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *draft) create(path string, complete bool) error {
	var old unix.Stat_t
	var err error
	d.target, err = followLastLinks(path, &old)
	switch {
	case errors.Is(err, unix.ENOENT):
		return d.createNew(complete)
	case err != nil:
		return err
	case kind(&old) == unix.S_IFDIR:
		return unix.EISDIR
	case kind(&old) == unix.S_IFCHR:
		d.special = true
		d.descriptor, err = open(d.target, unix.O_WRONLY, 0)
		return err
	case kind(&old) != unix.S_IFREG:
		return failure(connect.CodeInvalidArgument, "cannot write '%s': it is not a regular file", path)
	default:
		return d.createOver(&old)
	}
}

// followLastLinks gives the path that opening path would write to, and its status.
func followLastLinks(path string, stat *unix.Stat_t) (string, error) {
	for range maxLinks {
		if err := unix.Lstat(path, stat); err != nil || kind(stat) != unix.S_IFLNK {
			return path, err
		}
		target, err := os.Readlink(path)
		if err != nil {
			return path, err
		}
		if !filepath.IsAbs(target) {
			// Not cleaned: ".." after a linked directory is for the kernel to resolve.
			target = directoryOf(path) + target
		}
		path = target
	}
	return path, unix.ELOOP
}

// directoryOf keeps the last slash, and cleans nothing.
func directoryOf(path string) string {
	directory, _ := filepath.Split(path)
	return directory
}

func (d *draft) createNew(complete bool) error {
	name := d.target
	if !complete {
		name = sibling(d.target, draftPrefix)
	}
	err := d.createAt(name, fileMode)
	if errors.Is(err, unix.ENOENT) {
		if err := os.MkdirAll(directoryOf(d.target), directoryMode); err != nil {
			return err
		}
		err = d.createAt(name, fileMode)
	}
	if errors.Is(err, unix.EEXIST) {
		// Another writer came first.
		err = d.createAt(sibling(d.target, replacingDraftMark), fileMode)
	}
	return err
}

func (d *draft) createOver(old *unix.Stat_t) error {
	// Renaming asks only for the directory, so the file's own mode is asked here.
	if old.Uid != d.who.UID || old.Mode&unix.S_IWUSR == 0 {
		if err := unix.Faccessat2(unix.AT_FDCWD, d.target, unix.W_OK, unix.AT_EACCESS); err != nil {
			return err
		}
	}
	if old.Nlink > 1 {
		return d.createApart()
	}
	mode := old.Mode & modeBits
	if old.Uid != d.who.UID || old.Gid != d.who.GID {
		// These would now lend out the writer's rights.
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	err := d.createAt(sibling(d.target, replacingDraftMark), mode)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EROFS) {
		return d.createApart()
	} else if err == nil {
		keepAttributes(d.target, d.descriptor)
	}
	return err
}

func sibling(path, prefix string) string {
	return directoryOf(path) + prefix + strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // O_EXCL makes a guessed name harmless.
}

// isPlainMode reports whether a draft has the mode from the start. The umask takes
// some bits, and writing takes others.
func isPlainMode(mode uint32) bool { return mode&^0o755 == 0 && mode&unix.S_IWUSR != 0 }

func isDraft(name string) bool { return strings.HasPrefix(name, draftPrefix) }

func (d *draft) createAt(name string, mode uint32) (err error) {
	if d.descriptor, err = open(name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, mode&0o777|unix.S_IWUSR); err != nil {
		return err
	}
	d.name, d.mode = name, mode
	if err := writeMetadata(d.descriptor, d.metadata); err != nil {
		d.discard()
		return err
	}
	return nil
}

// createApart is for a target that renaming cannot replace: it has other names, or
// its directory takes no new file.
func (d *draft) createApart() error {
	file, err := os.CreateTemp("/tmp", draftPrefix)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	d.descriptor, d.name = descriptor(fd), ""
	return err
}

// discard drops the draft. After commit it does nothing.
func (d *draft) discard() {
	if d.descriptor >= 0 {
		_ = d.Close()
	}
	if d.name != "" {
		_ = d.who.do(func() error { return unix.Unlink(d.name) })
	}
	d.descriptor, d.name = -1, ""
}

// commit puts the draft in its target's place.
func (d *draft) commit() error {
	defer d.discard()
	return d.who.do(func() error {
		switch {
		case d.special:
			return nil
		case d.name == "":
			return d.copyIn()
		}
		if !isPlainMode(d.mode) {
			if err := unix.Fchmod(int(d.descriptor), d.mode); err != nil {
				return err
			}
		}
		if d.name != d.target {
			err := unix.Rename(d.name, d.target)
			if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EPERM) {
				return d.copyIn() // a mount point, or another's file in a sticky directory
			} else if err != nil {
				return err
			}
		}
		d.name = ""
		return nil
	})
}

// copyIn overwrites the target in place, once it is sure that there is room.
func (d *draft) copyIn() error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(d.descriptor), &stat); err != nil {
		return err
	}
	target, err := open(d.target, unix.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer target.Close()
	var old unix.Stat_t
	if err := unix.Fstat(int(target), &old); err != nil {
		return err
	}
	if err := unix.Fallocate(int(target), 0, 0, max(stat.Size, 1)); errors.Is(err, unix.ENOSPC) {
		_ = unix.Ftruncate(int(target), old.Size)
		return err
	}
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	_, err = io.CopyBuffer(target, io.NewSectionReader(d.descriptor, 0, stat.Size), buffer[:])
	if errors.Is(err, unix.EIO) && old.Mode&0o222 == 0 {
		return unix.EROFS // how procfs refuses root
	} else if err != nil {
		return err
	}
	// A setting in /proc or /sys has no length to cut.
	if err := unix.Ftruncate(int(target), stat.Size); err != nil && old.Size > stat.Size && old.Blocks > 0 {
		return err
	}
	stale, err := metadataKeys(d.target)
	for _, key := range stale {
		err = errors.Join(err, unix.Fremovexattr(int(target), metadataPrefix+key))
	}
	return errors.Join(err, writeMetadata(target, d.metadata))
}
