package blob

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// The bucket's layout, which is a stored format:
//
//	images/KEY      an image
//	runtimes/KEY    a zip of an engine build
//	packs/NAME      a large file that several states may have
//	manifests/ID    written before the rest of a state, and removed after it
//	states/ID/NAME  the state's other files
//	deleted/ID      when the state was deleted
//	wanted/KEY      when an image or a runtime was last shared
const (
	packsDir     = "packs"
	manifestsDir = "manifests"
	deletedDir   = "deleted"
	wantedDir    = "wanted"
)

// InstallationObject ties a bucket to one database and one master key.
const InstallationObject = "installation"

// ProbeObject is what a node writes to learn that it can. Nothing reads it.
const ProbeObject = "writable"

// RuntimeFiles leaves out what an engine has cached about its host.
var RuntimeFiles = []string{"hutch-engine", "programs.erofs"}

func objectName(shelf Shelf, key string) string { return string(shelf) + "/" + key }

// IsCommon says that states share one copy of the file, on a node and in the
// bucket. A smaller pack costs next to nothing to write again. The prefix is
// that of the engine's order.PackPrefix, and stored states keep it for good.
func (f File) IsCommon() bool { return strings.HasPrefix(f.Name, "pack_") && f.Size >= 8<<20 }

func (f File) objectName(state string) string {
	if f.IsCommon() {
		return packsDir + "/" + f.Name
	}
	return objectName(States, state) + "/" + f.Name
}

// Share makes a local state, image or runtime durable in the bucket, with all that
// it needs. Without a bucket it does nothing.
func (s *Store) Share(ctx context.Context, shelf Shelf, key string) error {
	if s.bucket == nil {
		return nil
	}
	if shelf == States {
		state, err := s.State(States, key)
		if err != nil {
			return err
		}
		return s.shareState(ctx, key, state)
	}
	// The first mark saves an old copy from collection. The second gives the caller
	// time to record the blob, however long the upload took.
	mark := func() error { return s.bucket.Write(ctx, wantedDir+"/"+key, []byte("\n")) }
	if err := mark(); err != nil {
		return err
	}
	if err := s.ensure(ctx, shelf, key); err != nil {
		return err
	}
	return mark()
}

// shareState leaves what it uploaded before a failure to DeleteState.
func (s *Store) shareState(ctx context.Context, key string, state *State) error {
	manifest, err := seal(*state)
	if err != nil {
		return err
	}
	if err := s.bucket.Write(ctx, manifestsDir+"/"+key, manifest); err != nil {
		return err
	}
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(2 * transfers)
	uploads.Go(func() error { return s.ensure(ctx, Images, state.Image) })
	uploads.Go(func() error { return s.ensure(ctx, Runtimes, state.Runtime) })
	for _, file := range state.Files {
		uploads.Go(func() error {
			if file.Size == 0 {
				return nil
			}
			if file.IsCommon() {
				if _, err := s.bucket.Stat(ctx, file.objectName(key)); !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			return s.bucket.Upload(ctx, file.objectName(key), filepath.Join(state.Dir, file.Name))
		})
	}
	return uploads.Wait()
}

// ensure uploads an image or a runtime, unless the bucket has it.
func (s *Store) ensure(ctx context.Context, shelf Shelf, key string) error {
	name := objectName(shelf, key)
	if _, err := s.bucket.Stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.once(ctx, "upload "+name, func(ctx context.Context) error {
		path, err := s.Path(shelf, key)
		if err == nil && shelf == Runtimes {
			archive := s.scratchName()
			defer os.Remove(archive)
			path, err = archive, zipFiles(archive, path, RuntimeFiles)
		}
		if err != nil {
			return err
		}
		return s.bucket.Upload(ctx, name, path)
	})
}

// once does a transfer for all who ask at one time, and goes on if they leave.
func (s *Store) once(ctx context.Context, job string, do func(context.Context) error) error {
	select {
	case result := <-s.transfers.DoChan(job, func() (any, error) { return nil, do(context.WithoutCancel(ctx)) }):
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func zipFiles(to, dir string, names []string) error {
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(file)
	for _, name := range names {
		err = errors.Join(err, addToZip(archive, filepath.Join(dir, name)))
	}
	return errors.Join(err, archive.Close(), file.Close())
}

func addToZip(archive *zip.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	header := &zip.FileHeader{Name: filepath.Base(path), Method: zip.Store}
	header.SetMode(0o755)
	entry, err := archive.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(entry, file)
	}
	return err
}
