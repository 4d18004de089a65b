package template

import (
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
func (s *Service) uploadPath(team, hash string) string {
	return filepath.Join(s.UploadDir, uploadPrefix(team)+hash)
}

func uploadPrefix(team string) string { return team + "-" }

// HasUpload reports whether the team has sent these files, and keeps them longer if so.
func (s *Service) HasUpload(team, hash string) (bool, error) {
	if err := checkHash(hash); err != nil {
		return false, err
	}
	return os.Chtimes(s.uploadPath(team, hash), time.Time{}, time.Now()) == nil, nil
}

// SaveUpload stores the whole of content, or nothing.
func (s *Service) SaveUpload(team, hash string, content io.Reader) error {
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
	return os.Rename(file.Name(), s.uploadPath(team, hash))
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

func (s *Service) openUpload(team, hash string) (*os.File, error) {
	file, err := os.Open(s.uploadPath(team, hash))
	if errors.Is(err, fs.ErrNotExist) {
		err = invalid("the files with the hash %s have not been uploaded", hash)
	}
	return file, err
}

func (s *Service) removeUploads(prefix string, unusedSince time.Time) error {
	entries, err := os.ReadDir(s.UploadDir)
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && strings.HasPrefix(entry.Name(), prefix) && info.ModTime().Before(unusedSince) {
			err = errors.Join(err, os.Remove(filepath.Join(s.UploadDir, entry.Name())))
		}
	}
	return err
}
