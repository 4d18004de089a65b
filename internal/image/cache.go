package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// layoutVersion rises when Bootstrap, Prepare or Write would give another image.
const layoutVersion = 1

// A File is a finished image.
type File struct {
	Path string
	// SHA256 is the hash of its content, in hex.
	SHA256 string
	// Size is in bytes.
	Size int64
}

func describeFile(path, hash string) (File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return File{}, err
	}
	return File{path, hash, info.Size()}, nil
}

// WriteFile writes the tree to a new, durable file in dir.
func (t *Tree) WriteFile(dir string) (File, error) {
	file, err := os.CreateTemp(dir, "image")
	if err != nil {
		return File{}, err
	}
	hash := sha256.New()
	if err := errors.Join(t.Write(io.MultiWriter(file, hash)), file.Chmod(0o444), file.Sync(), file.Close()); err != nil {
		return File{}, errors.Join(err, os.Remove(file.Name()))
	}
	return describeFile(file.Name(), hex.EncodeToString(hash.Sum(nil)))
}

// CacheName is that of the recipe's directory in a cache.
func (r Recipe) CacheName() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %q %q", layoutVersion, runtime.GOARCH, r.Packages, r.Script))
	return hex.EncodeToString(sum[:12])
}

// Cached returns the recipe's image from cacheDir, and makes it first if it is
// not there. Several processes may share the directory.
func Cached(ctx context.Context, cacheDir string, recipe Recipe, progress func(string)) (File, error) {
	dir := filepath.Join(cacheDir, recipe.CacheName())
	if err := os.MkdirAll(cacheDir, 0o755); err != nil {
		return File{}, err
	}
	lock := flock.New(dir + ".lock")
	if locked, _ := lock.TryLock(); !locked {
		progress("Waiting for another server that is making the same image")
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
			return File{}, err
		}
	}
	defer func() { _ = lock.Close() }()

	// The directory holds one file, named by its hash.
	if entries, err := os.ReadDir(dir); err == nil && len(entries) == 1 {
		return describeFile(filepath.Join(dir, entries[0].Name()), entries[0].Name())
	}
	// Packages' setuid programs lie in here for a while, so it is private.
	work := dir + ".tmp"
	if err := errors.Join(os.RemoveAll(dir), os.RemoveAll(work), os.Mkdir(work, 0o700)); err != nil {
		return File{}, err
	}
	defer func() { _ = os.RemoveAll(work) }()
	tree, err := NewTree(work, DefaultLimits)
	if err != nil {
		return File{}, err
	}
	defer tree.Close()
	if err := tree.Bootstrap(ctx, recipe, work, progress); err != nil {
		return File{}, err
	}
	if err := tree.Prepare(); err != nil {
		return File{}, err
	}
	file, err := tree.WriteFile(work)
	if err != nil {
		return File{}, err
	}
	if err := os.Rename(file.Path, filepath.Join(work, file.SHA256)); err != nil {
		return File{}, err
	}
	return File{filepath.Join(dir, file.SHA256), file.SHA256, file.Size}, os.Rename(work, dir)
}
