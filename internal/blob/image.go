package blob

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// LinkImage stores a finished image under its SHA-256, which the caller knows.
// The file stays where it is and must not change afterwards.
func (s *Store) LinkImage(path, sha256 string) (key string, err error) {
	now := time.Now()
	if stored, err := s.Path(Images, sha256); err == nil {
		return sha256, os.Chtimes(stored, now, now)
	}
	scratch := s.scratchName()
	defer os.Remove(scratch)
	if err = os.Link(path, scratch); errors.Is(err, syscall.EXDEV) {
		err = CopyFile(scratch, path, 0o644)
	}
	if err != nil {
		return "", err
	}
	if err := os.Chtimes(scratch, now, now); err != nil {
		return "", err
	}
	return sha256, s.commit(scratch, Images, sha256)
}

// StoredAt tells when an image was last added.
func (s *Store) StoredAt(image string) (time.Time, error) {
	path, err := s.place(Images, image)
	if err != nil {
		return time.Time{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// CopyFile makes a new file with another's content.
func CopyFile(to, from string, mode os.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(mode), target.Close())
}
