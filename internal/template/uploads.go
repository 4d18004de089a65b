package template

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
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
	return filepath.Join(s.UploadDir, team+"-"+hash)
}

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
	if err := os.MkdirAll(s.UploadDir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.UploadDir, "partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Sync(), file.Close()); errors.Is(err, syscall.ENOSPC) {
		return sandbox.Errorf(sandbox.ErrNoSpace, "the server's disk has no room for the upload")
	} else if err != nil {
		return err
	}
	return os.Rename(file.Name(), s.uploadPath(team, hash))
}

func (s *Service) openUpload(team, hash string) (*os.File, error) {
	file, err := os.Open(s.uploadPath(team, hash))
	if errors.Is(err, fs.ErrNotExist) {
		err = invalid("the files with the hash %s have not been uploaded", hash)
	}
	return file, err
}

func (s *Service) pruneUploads(unusedSince time.Time) error {
	entries, err := os.ReadDir(s.UploadDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(unusedSince) {
			err = errors.Join(err, os.Remove(filepath.Join(s.UploadDir, entry.Name())))
		}
	}
	return err
}
