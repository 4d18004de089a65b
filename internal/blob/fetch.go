package blob

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// FetchState is State for one that may be only in the bucket. With a bucket, it
// also replaces a local copy that is damaged.
func (s *Store) FetchState(ctx context.Context, key string) (*State, error) {
	state, err := s.State(States, key)
	if s.bucket == nil {
		return state, err
	}
	if err == nil {
		err = state.Verify()
	}
	if errors.Is(err, ErrDamaged) {
		slog.WarnContext(ctx, "a cached state is fetched again", "state", key, "reason", err)
		if err := s.Remove(States, key); err != nil {
			return nil, err
		}
	}
	if err := s.Fetch(ctx, States, key); err != nil {
		return nil, err
	}
	return s.State(States, key)
}

// Fetch makes sure of a local copy, and counts as a use of it. Without a bucket it
// does nothing.
func (s *Store) Fetch(ctx context.Context, shelf Shelf, key string) error {
	if s.bucket == nil {
		return nil
	}
	if _, err := s.place(shelf, key); err != nil {
		return err
	}
	s.cache.touch(shelf, key)
	if _, err := s.Path(shelf, key); err == nil {
		return nil
	}
	return s.once(ctx, "download "+objectName(shelf, key), func(ctx context.Context) error {
		if _, err := s.Path(shelf, key); err == nil {
			return nil
		}
		if shelf == States {
			return s.downloadState(ctx, key)
		}
		return s.downloadWhole(ctx, shelf, key)
	})
}

func (s *Store) readManifest(ctx context.Context, key string) (*State, error) {
	manifest, err := s.bucket.Read(ctx, manifestsDir+"/"+key)
	if err != nil {
		return nil, err
	}
	return parseManifest(manifest)
}

func (s *Store) downloadState(ctx context.Context, key string) error {
	state, err := s.readManifest(ctx, key)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(state.Files, func(f File) bool { return !filepath.IsLocal(f.Name) }) {
		return fmt.Errorf("%w: it names a file outside itself", ErrDamaged)
	}
	if err := s.makeRoom(state.Size()); err != nil {
		return err
	}
	return s.AddDir(States, key, func(dir string) error {
		downloads, ctx := errgroup.WithContext(ctx)
		downloads.SetLimit(transfers)
		for _, file := range state.Files {
			if path := filepath.Join(dir, file.Name); !s.linkCached(file, path) {
				downloads.Go(func() error { return s.download(ctx, file.objectName(key), file.Size, path) })
			}
		}
		if err := downloads.Wait(); err != nil {
			return err
		}
		state.Dir = dir
		return errors.Join(state.Verify(), writeManifest(dir, *state))
	})
}

// linkCached takes a pack from another cached state, if one has it undamaged.
func (s *Store) linkCached(file File, to string) bool {
	for _, key := range s.cache.statesWith(file) {
		other := State{Dir: filepath.Join(s.dir, string(States), key), Files: []File{file}}
		if other.Verify() == nil && os.Link(filepath.Join(other.Dir, file.Name), to) == nil {
			return true
		}
	}
	return false
}

func (s *Store) download(ctx context.Context, name string, size int64, to string) error {
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(s.bucket.Download(ctx, name, size, file), file.Close())
}

// downloadWhole fetches an image or a runtime.
func (s *Store) downloadWhole(ctx context.Context, shelf Shelf, key string) error {
	name, scratch := objectName(shelf, key), s.scratchName()
	object, err := s.bucket.Stat(ctx, name)
	if err != nil {
		return err
	}
	if err := s.makeRoom(object.Size); err != nil {
		return err
	}
	defer os.Remove(scratch)
	if err := s.download(ctx, name, object.Size, scratch); err != nil {
		return err
	}
	if shelf == Runtimes {
		return s.AddDir(Runtimes, key, func(dir string) error { return unzip(dir, scratch) })
	}
	if err := checkImage(scratch, key); err != nil {
		return err
	}
	return s.commit(scratch, Images, key)
}

func checkImage(path, key string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != key {
		return fmt.Errorf("%w: its image does not match its hash", ErrDamaged)
	}
	return file.Chmod(0o444)
}

func unzip(dir, path string) error {
	archive, err := zip.OpenReader(path)
	if err == nil {
		defer archive.Close()
		err = os.CopyFS(dir, archive)
	}
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, zip.ErrChecksum) {
		return fmt.Errorf("%w: its engine build does not match its checksum", ErrDamaged)
	}
	return err
}
