// Package blob keeps a node's saved bytes: images, saved states and engine
// builds. It makes them durable and finds damage; which of them are still
// needed is the caller's business.
//
// A blob is made in scratch space and renamed onto its shelf, and leaves the
// same way, so after a crash it is there whole or not at all.
//
// In a cluster the shelves are a cache of an S3 bucket. A state is then in the
// bucket before it is on its shelf.
package blob

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
)

// A Shelf holds blobs of one kind.
type Shelf string

// The shelves.
const (
	Images Shelf = "images"
	States Shelf = "states"
	// Primed holds states that can be made again.
	Primed Shelf = "primed"
	// Runtimes holds builds of the engine and the agent.
	Runtimes Shelf = "runtimes"
)

var validKey = regexp.MustCompile(`^[a-z0-9]+$`)

// Store is a directory of blobs, used by one process.
type Store struct {
	dir string

	// bucket is nil on a machine that keeps everything itself.
	bucket    *Bucket
	cache     cache
	needs     needs
	transfers singleflight.Group
}

// Open makes the directory ready and clears what a crash left unfinished.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir}
	for _, sub := range []Shelf{Images, States, Primed, Runtimes, "tmp"} {
		if err := os.MkdirAll(filepath.Join(dir, string(sub)), 0o700); err != nil {
			return nil, err
		}
	}
	unfinished, err := s.Keys("tmp")
	for _, name := range unfinished {
		// An engine that outlived the crash may still be adding files. What it leaves goes next time.
		_ = os.RemoveAll(filepath.Join(s.TempDir(), name))
	}
	return s, errors.Join(err, syncPath(dir), syncPath(filepath.Dir(dir)))
}

// TempDir is scratch space on the store's disk. Open empties it.
func (s *Store) TempDir() string { return filepath.Join(s.dir, "tmp") }

func (s *Store) place(shelf Shelf, key string) (string, error) {
	if !validKey.MatchString(key) {
		return "", fmt.Errorf("%q is not a blob's key: %w", key, fs.ErrNotExist)
	}
	return filepath.Join(s.dir, string(shelf), key), nil
}

// Path gives the file or directory of a blob, or an error that wraps fs.ErrNotExist.
func (s *Store) Path(shelf Shelf, key string) (string, error) {
	path, err := s.place(shelf, key)
	if err != nil {
		return "", err
	}
	_, err = os.Stat(path)
	return path, err
}

// Keys lists a shelf.
func (s *Store) Keys(shelf Shelf) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, string(shelf)))
	keys := make([]string, len(entries))
	for i, entry := range entries {
		keys[i] = entry.Name()
	}
	return keys, err
}

// AddDir stores the directory that fill makes. If the key is taken, it does nothing.
func (s *Store) AddDir(shelf Shelf, key string, fill func(dir string) error) error {
	if _, err := s.Path(shelf, key); err == nil {
		return nil
	}
	dir := s.scratchName()
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := fill(dir); err != nil {
		return err
	}
	return s.commit(dir, shelf, key)
}

// commit makes a file or a tree durable under a key.
func (s *Store) commit(from string, shelf Shelf, key string) error {
	to, err := s.place(shelf, key)
	if err != nil {
		return err
	}
	// Syncs that run together share one commit of the file system's journal.
	var syncs errgroup.Group
	err = filepath.WalkDir(from, func(path string, _ fs.DirEntry, err error) error {
		syncs.Go(func() error { return syncPath(path) })
		return err
	})
	if err := errors.Join(err, syncs.Wait()); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if err := syncPath(filepath.Dir(to)); err != nil {
		return errors.Join(err, s.Remove(shelf, key))
	}
	s.enter(shelf, key)
	s.cache.touch(shelf, key)
	return nil
}

// Remove deletes a blob, if it is there. Whoever has its files open keeps them.
func (s *Store) Remove(shelf Shelf, key string) error {
	path, err := s.Path(shelf, key)
	trash := s.scratchName()
	s.cache.forget(shelf, key)
	if err == nil {
		err = os.Rename(path, trash)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, os.RemoveAll(trash))
}

func (s *Store) scratchName() string { return filepath.Join(s.TempDir(), rand.Text()) }

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
