package volume

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/gen/nodev1"
)

const (
	uploadPatience = 10 * time.Minute
	maxLinks       = 8
)

// upload is a file that has no name until it is whole, so a crash leaves nothing of it.
type upload struct {
	id     string
	target *nodev1.NewPath
	name   string
	disk   *disk
	file   *os.File
	expiry *time.Timer
}

// WriteFile implements nodev1.VolumeServiceClient.
func (s *Store) WriteFile(_ context.Context, req *nodev1.WriteFileRequest) (*nodev1.WriteFileResponse, error) {
	u, err := s.uploadFor(req)
	if err != nil {
		return nil, err
	}
	if err = s.checkHostRoom(max(req.GetSize(), int64(len(req.GetData())))); err == nil {
		_, err = u.file.Write(req.GetData())
	}
	if err == nil && !req.GetLast() {
		// The disk works while the next piece arrives. Errors come with the last sync.
		_ = unix.SyncFileRange(int(u.file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
		s.keepUpload(u)
		return &nodev1.WriteFileResponse{UploadId: u.id}, nil
	}
	defer u.close()
	var entry *nodev1.VolumeEntry
	if err == nil {
		entry, err = u.finish()
	}
	return &nodev1.WriteFileResponse{Entry: entry}, pathError(u.target.GetAt().GetPath(), err)
}

func (s *Store) uploadFor(req *nodev1.WriteFileRequest) (*upload, error) {
	target := req.GetFile()
	if target == nil {
		if u := s.takeUpload(req.GetUploadId()); u != nil {
			return u, nil
		}
		return nil, failure(connect.CodeAborted, "the upload has ended")
	}
	if err := checkOwnership(target.GetOwnership()); err != nil {
		return nil, err
	}
	name, err := localName(target.GetAt().GetPath())
	if err != nil {
		return nil, err
	}
	d, err := s.acquire(target.GetAt().GetVolumeId())
	if err != nil {
		return nil, err
	}
	u := &upload{id: rand.Text(), target: target, name: name, disk: d}
	if err := u.begin(req.GetSize()); err != nil {
		u.close()
		return nil, pathError(target.GetAt().GetPath(), err)
	}
	return u, nil
}

// begin refuses what is bound to fail at the end.
func (u *upload) begin(size int64) error {
	name, _, err := u.destination()
	if err == nil && !u.target.GetForce() {
		_, err = u.disk.files.Stat(path.Dir(name))
	}
	if err != nil {
		return err
	}
	var space unix.Statfs_t
	if err := unix.Fstatfs(int(u.disk.mounted.Fd()), &space); err != nil {
		return err
	}
	if size > int64(space.Bavail)*space.Bsize {
		return syscall.ENOSPC
	}
	u.file, err = os.OpenFile(fdPath(u.disk.mounted)+"/"+scratchArea, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	return err
}

// destination follows the links at the end of the path. It gives the name that
// the file is to have, and the ownership of the file that is there or of a new one.
func (u *upload) destination() (string, ownership, error) {
	name := u.name
	for range maxLinks {
		info, err := u.disk.files.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return name, ownership{defaultOwner, defaultOwner, defaultFileMode}, nil
		case err != nil:
			return "", ownership{}, err
		case info.IsDir():
			return "", ownership{}, syscall.EISDIR
		case !u.target.GetForce():
			return "", ownership{}, syscall.EEXIST
		case info.Mode().Type() != fs.ModeSymlink:
			return name, ownershipOf(describe(name, info)), nil
		}
		target, err := u.disk.files.Readlink(name)
		if err != nil {
			return "", ownership{}, err
		}
		if path.IsAbs(target) {
			return "", ownership{}, syscall.EXDEV
		}
		// Not cleaned: after a link, ".." does not undo the step before it.
		dir, _ := path.Split(name)
		name = dir + target
	}
	return "", ownership{}, syscall.ELOOP
}

func (u *upload) finish() (*nodev1.VolumeEntry, error) {
	name, o, err := u.destination()
	if err != nil {
		return nil, err
	}
	o = o.changed(u.target.GetOwnership())
	// In ext4, data that has reached the device is durable with the next commit of
	// the journal. So the one that the name needs does for both.
	const written = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	if err := errors.Join(o.apply(u.file), unix.SyncFileRange(int(u.file.Fd()), 0, 0, written)); err != nil {
		return nil, err
	}
	dirName, base := path.Split(name)
	dir, err := u.disk.openPath(dirName+".", unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrNotExist) && u.target.GetForce() {
		dir, err = u.disk.makeDir(path.Clean(dirName), ownership{o.uid, o.gid, defaultDirMode}, true)
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := u.place(int(dir.Fd()), base); err != nil {
		return nil, err
	}
	if err := dir.Sync(); err != nil {
		return nil, err
	}
	return describeOpen(u.name, u.file)
}

// place gives the file its name in one step.
func (u *upload) place(dir int, name string) error {
	link := func(dir int, name string) error {
		return unix.Linkat(unix.AT_FDCWD, fdPath(u.file), dir, name, unix.AT_SYMLINK_FOLLOW)
	}
	if err := link(dir, name); !errors.Is(err, fs.ErrExist) || !u.target.GetForce() {
		return err
	}
	top, passing := int(u.disk.mounted.Fd()), scratchArea+"/"+u.id
	if err := link(top, passing); err != nil {
		return err
	}
	if err := unix.Renameat(top, passing, dir, name); err != nil {
		return errors.Join(err, u.disk.scratch.Remove(u.id))
	}
	return nil
}

func (u *upload) close() {
	u.file.Close()
	u.disk.release()
}

// keepUpload holds an upload until its next piece.
func (s *Store) keepUpload(u *upload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uploads[u.id] = u
	u.expiry = time.AfterFunc(uploadPatience, func() { s.abortUpload(u.id) })
}

// takeUpload gives the caller an upload to itself, or nil.
func (s *Store) takeUpload(id string) *upload {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := s.uploads[id]
	if u != nil {
		u.expiry.Stop()
		delete(s.uploads, id)
	}
	return u
}

// AbortWrite implements nodev1.VolumeServiceClient.
func (s *Store) AbortWrite(_ context.Context, req *nodev1.AbortWriteRequest) (*nodev1.AbortWriteResponse, error) {
	s.abortUpload(req.GetUploadId())
	return &nodev1.AbortWriteResponse{}, nil
}

func (s *Store) abortUpload(id string) {
	if u := s.takeUpload(id); u != nil {
		u.close()
	}
}

func (s *Store) abortUploads() {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.uploads))
	s.mu.Unlock()
	for _, id := range ids {
		s.abortUpload(id)
	}
}
