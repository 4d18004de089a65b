package template

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"hutch/internal/sandbox"
)

// MaxUpload is the most bytes that an upload may have.
const MaxUpload = 16 << 30

var hashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func checkHash(hash string) error {
	if !hashPattern.MatchString(hash) {
		return invalid("%.100q is not the hash of an upload, which is 64 hex digits", hash)
	}
	return nil
}

// An upload's hash is not of its bytes and cannot be checked, so teams share none.
func uploadName(team, hash string) string { return uploadPrefix(team) + hash }

func uploadPrefix(team string) string { return team + "-" }

// uploads is where uploads wait for their builds.
type uploads interface {
	// renew reports whether an upload is there, and will be for the length of a build.
	renew(ctx context.Context, name string) (bool, error)
	// keep takes a whole file from UploadDir, and may move it.
	keep(ctx context.Context, name, path string) error
	// open gives fs.ErrNotExist for a missing upload.
	open(ctx context.Context, name string) (*os.File, error)
	remove(ctx context.Context, prefix string, unusedSince time.Time) error
}

type uploadsInDir string

func (d uploadsInDir) path(name string) string { return filepath.Join(string(d), name) }

func (d uploadsInDir) renew(_ context.Context, name string) (bool, error) {
	return os.Chtimes(d.path(name), time.Time{}, time.Now()) == nil, nil
}

func (d uploadsInDir) keep(_ context.Context, name, path string) error {
	return os.Rename(path, d.path(name))
}

func (d uploadsInDir) open(_ context.Context, name string) (*os.File, error) {
	return os.Open(d.path(name))
}

// HasUpload reports whether the team has sent these files, and keeps them longer if so.
func (s *Service) HasUpload(ctx context.Context, team, hash string) (bool, error) {
	if err := checkHash(hash); err != nil {
		return false, err
	}
	return s.uploads.renew(ctx, uploadName(team, hash))
}

// SaveUpload stores the whole of content, or nothing.
func (s *Service) SaveUpload(ctx context.Context, team, hash string, content io.Reader) error {
	if err := checkHash(hash); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.UploadDir, "partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.CopyBuffer(&sparingWriter{file: file, reserve: s.DiskReserve}, content, make([]byte, chunkSize))
	if err = errors.Join(err, file.Sync(), file.Close()); errors.Is(err, syscall.ENOSPC) {
		return sandbox.Errorf(sandbox.ErrNoSpace, "the server's disk has no room for the upload")
	} else if err != nil {
		return err
	}
	return s.uploads.keep(ctx, uploadName(team, hash), file.Name())
}

// A sparingWriter fails as a full disk would, while the reserve is still free.
type sparingWriter struct {
	file    *os.File
	reserve int64
}

func (w *sparingWriter) Write(data []byte) (int, error) {
	var disk syscall.Statfs_t
	if err := syscall.Fstatfs(int(w.file.Fd()), &disk); err != nil {
		return 0, err
	}
	if int64(disk.Bavail)*disk.Bsize-int64(len(data)) < w.reserve {
		return 0, syscall.ENOSPC
	}
	return w.file.Write(data)
}

func (s *Service) openUpload(ctx context.Context, team, hash string) (*os.File, error) {
	file, err := s.uploads.open(ctx, uploadName(team, hash))
	if errors.Is(err, fs.ErrNotExist) {
		err = invalid("the files with the hash %s have not been uploaded", hash)
	}
	return file, err
}

func (d uploadsInDir) remove(_ context.Context, prefix string, unusedSince time.Time) error {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && strings.HasPrefix(entry.Name(), prefix) && info.ModTime().Before(unusedSince) {
			err = errors.Join(err, os.Remove(d.path(entry.Name())))
		}
	}
	return err
}
