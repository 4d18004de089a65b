package volume

// Guests change a volume while it is used here. So every path is resolved by
// os.Root, and what is then done to a file is done by its descriptor.

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/gen/nodev1"
)

// localName turns a user's path into one for os.Root.
func localName(p string) (string, error) {
	if len(p) >= unix.PathMax {
		return "", failure(connect.CodeInvalidArgument, "a path must be shorter than %d bytes", unix.PathMax)
	}
	name := path.Clean("./" + p)
	if !filepath.IsLocal(name) {
		return "", pathError(p, syscall.EXDEV)
	}
	return name, nil
}

// with calls use with the volume and the name that at stands for.
func with[T any](s *Store, at *nodev1.VolumePath, use func(d *disk, name string) (T, error)) (none T, _ error) {
	name, err := localName(at.GetPath())
	if err != nil {
		return none, err
	}
	d, err := s.acquire(at.GetVolumeId())
	if err != nil {
		return none, err
	}
	defer d.release()
	result, err := use(d, name)
	if err != nil {
		return none, pathError(at.GetPath(), err)
	}
	return result, nil
}

func describe(name string, info fs.FileInfo) *nodev1.VolumeEntry {
	stat := info.Sys().(*syscall.Stat_t)
	when := func(t syscall.Timespec) *timestamppb.Timestamp { return timestamppb.New(time.Unix(t.Unix())) }
	entry := &nodev1.VolumeEntry{
		Path: asText(path.Join("/", name)), Size: stat.Size, Mode: stat.Mode & 0o7777, Uid: stat.Uid, Gid: stat.Gid,
		Accessed: when(stat.Atim), Modified: when(stat.Mtim), Changed: when(stat.Ctim),
	}
	switch info.Mode().Type() {
	case 0:
		entry.Type = nodev1.VolumeEntry_TYPE_FILE
	case fs.ModeDir:
		entry.Type = nodev1.VolumeEntry_TYPE_DIRECTORY
	case fs.ModeSymlink:
		entry.Type = nodev1.VolumeEntry_TYPE_SYMLINK
	}
	return entry
}

func asText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

// describeIn describes name, in a directory whose own name is dirName.
func describeIn(dir *os.Root, dirName, name string) (*nodev1.VolumeEntry, error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	entry := describe(path.Join(dirName, name), info)
	if entry.GetType() == nodev1.VolumeEntry_TYPE_SYMLINK {
		target, _ := dir.Readlink(name) // It may be gone by now.
		entry.Target = asText(target)
	}
	return entry, nil
}

func describeOpen(name string, file *os.File) (*nodev1.VolumeEntry, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return describe(name, info), nil
}

func (d *disk) openPath(name string, flags int) (*os.File, error) {
	return d.files.OpenFile(name, flags|unix.O_NONBLOCK, 0)
}

// StatPath implements nodev1.VolumeServiceClient.
func (s *Store) StatPath(_ context.Context, at *nodev1.VolumePath) (*nodev1.VolumeEntry, error) {
	return with(s, at, func(d *disk, name string) (*nodev1.VolumeEntry, error) {
		entry, err := describeIn(d.files, ".", name)
		if errors.Is(err, syscall.ENOTDIR) {
			err = syscall.ENOENT // The SDKs' exists() takes nothing else for a no.
		}
		return entry, err
	})
}

// ownership is a file's owner, group and mode.
type ownership struct{ uid, gid, mode uint32 }

func ownershipOf(entry *nodev1.VolumeEntry) ownership {
	return ownership{entry.GetUid(), entry.GetGid(), entry.GetMode()}
}

func checkOwnership(wanted *nodev1.Ownership) error {
	switch {
	case wanted.GetMode() > 0o7777:
		return failure(connect.CodeInvalidArgument, "the mode %d is above %d, which is 7777 in octal", wanted.GetMode(), 0o7777)
	case max(wanted.GetUid(), wanted.GetGid()) == math.MaxUint32:
		return failure(connect.CodeInvalidArgument, "%d cannot be a uid or a gid", uint32(math.MaxUint32))
	}
	return nil
}

// changed gives o with the fields that are set in wanted.
func (o ownership) changed(wanted *nodev1.Ownership) ownership {
	if wanted == nil {
		return o
	}
	for field, value := range map[*uint32]*uint32{&o.uid: wanted.Uid, &o.gid: wanted.Gid, &o.mode: wanted.Mode} {
		if value != nil {
			*field = *value
		}
	}
	return o
}

func (o ownership) apply(file *os.File) error {
	if err := file.Chown(int(o.uid), int(o.gid)); err != nil {
		return err
	}
	return unix.Fchmod(int(file.Fd()), o.mode)
}

// ChangePath implements nodev1.VolumeServiceClient.
func (s *Store) ChangePath(_ context.Context, req *nodev1.ChangePathRequest) (*nodev1.VolumeEntry, error) {
	if err := checkOwnership(req.GetOwnership()); err != nil {
		return nil, err
	}
	return with(s, req.GetAt(), func(d *disk, name string) (*nodev1.VolumeEntry, error) {
		file, err := d.openPath(name, os.O_RDONLY)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		before, err := describeOpen(name, file)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(ownershipOf(before).changed(req.GetOwnership()).apply(file), file.Sync()); err != nil {
			return nil, err
		}
		return describeOpen(name, file)
	})
}

// RemovePath implements nodev1.VolumeServiceClient.
func (s *Store) RemovePath(_ context.Context, at *nodev1.VolumePath) (*nodev1.RemovePathResponse, error) {
	return with(s, at, func(d *disk, name string) (*nodev1.RemovePathResponse, error) {
		if name == "." {
			return nil, failure(connect.CodeInvalidArgument, "the root of a volume cannot be removed")
		}
		if _, err := d.files.Lstat(name); err != nil {
			return nil, err
		}
		parent, err := d.openPath(path.Dir(name), unix.O_DIRECTORY)
		if err != nil {
			return nil, err
		}
		defer parent.Close()
		return &nodev1.RemovePathResponse{}, errors.Join(d.files.RemoveAll(name), parent.Sync())
	})
}

// MakeDir implements nodev1.VolumeServiceClient.
func (s *Store) MakeDir(_ context.Context, req *nodev1.NewPath) (*nodev1.VolumeEntry, error) {
	if err := checkOwnership(req.GetOwnership()); err != nil {
		return nil, err
	}
	return with(s, req.GetAt(), func(d *disk, name string) (*nodev1.VolumeEntry, error) {
		dir, err := d.makeDir(name, ownership{defaultOwner, defaultOwner, defaultDirMode}.changed(req.GetOwnership()), req.GetForce())
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		if err := dir.Sync(); err != nil {
			return nil, err
		}
		return describeOpen(name, dir)
	})
}

// makeDir returns the directory, open. With force it may be there already, and
// its parents may be missing.
func (d *disk) makeDir(name string, o ownership, force bool) (*os.File, error) {
	err := d.files.Mkdir(name, 0o700)
	if force && errors.Is(err, fs.ErrNotExist) && name != "." {
		var parent *os.File
		if parent, err = d.makeDir(path.Dir(name), ownership{o.uid, o.gid, defaultDirMode}, true); err == nil {
			parent.Close()
			err = d.files.Mkdir(name, 0o700)
		}
	}
	made := err == nil
	if !made && (!force || !errors.Is(err, fs.ErrExist)) {
		return nil, err
	}
	dir, err := d.openPath(name, unix.O_DIRECTORY)
	if err != nil || !made {
		return dir, err
	}
	if err := o.apply(dir); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}
