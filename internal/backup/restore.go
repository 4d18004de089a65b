package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/blob"
	"hutch/internal/control"
	"hutch/internal/datadir"
	"hutch/internal/store"
	"hutch/internal/volume"
)

// Target is where a restore puts an installation. None of it may hold one.
type Target struct {
	DataDir string
	// VolumeDir is empty for the one in DataDir.
	VolumeDir string
	// DatabaseURL is empty for SQLite in DataDir.
	DatabaseURL string
	// Bucket is nil for one machine. A cluster also needs DatabaseURL.
	Bucket *blob.Bucket
}

// restorer is one restore under way. All is unpacked and checked in the data
// directory before anything else is touched.
type restorer struct {
	Target
	dir  *datadir.Restoring
	head *Head
	// records is the archive's database, and postgres is nil without DatabaseURL.
	records, postgres *store.Store
	// undo runs last to first if the restore fails.
	undo []func() error
}

// Restore fills the target from an archive, and says what that held. If it fails,
// it leaves the target as empty as it found it.
func (t Target) Restore(ctx context.Context, archive io.Reader) (summary string, err error) {
	r := &restorer{Target: t}
	if r.dir, err = datadir.BeginRestore(t.DataDir); err != nil {
		return "", err
	}
	defer r.dir.Close()
	r.undo = append(r.undo, r.dir.Abandon)

	contents, err := r.fill(ctx, archive)
	if err != nil {
		for _, undo := range slices.Backward(r.undo) {
			err = errors.Join(err, undo())
		}
		return "", err
	}
	return fmt.Sprintf("the backup of %s (%s)", r.head.Time.Format(time.RFC3339), describe(contents)), r.finish()
}

func (r *restorer) path(name string) string { return filepath.Join(string(r.dir.Dir), name) }

// staging lies on the volumes' own disk, so that they are moved and not copied.
func (r *restorer) staging() string { return filepath.Join(r.volumeDir(), ".restoring") }

func (r *restorer) volumeDir() string { return cmp.Or(r.VolumeDir, r.path(volumesDir)) }

func (r *restorer) fill(ctx context.Context, archive io.Reader) (contents store.Contents, err error) {
	storeDir, err := r.dir.Subdir(datadir.Store)
	if err != nil {
		return contents, err
	}
	if r.DatabaseURL != "" {
		if r.postgres, err = store.Open(ctx, storeDir, r.DatabaseURL); err != nil {
			return contents, err
		}
		defer r.postgres.Close()
		if err := r.postgres.CheckEmpty(ctx); err != nil {
			return contents, err
		}
	}
	if r.Bucket != nil {
		if err := r.checkBucket(ctx); err != nil {
			return contents, err
		}
	}
	if err := r.unpack(ctx, archive); err != nil {
		return contents, err
	}
	if r.records, err = store.OpenCopy(ctx, storeDir); err != nil {
		return contents, err
	}
	defer r.records.Close()
	if contents, err = r.records.Contents(ctx); err != nil {
		return contents, err
	}
	for _, step := range []func(context.Context) error{r.checkBlobs, r.placeVolumes, r.uploadBlobs, r.keepKeys, r.claimBucket, r.moveRecords} {
		if err := step(ctx); err != nil {
			return contents, err
		}
	}
	return contents, nil
}

func (r *restorer) unpack(ctx context.Context, archive io.Reader) error {
	if _, err := r.dir.Subdir(datadir.Node); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(r.staging()), os.MkdirAll(r.staging(), 0o700)); err != nil {
		return err
	}
	r.undo = append(r.undo, func() error { return os.RemoveAll(r.staging()) })
	data, err := os.OpenRoot(string(r.dir.Dir))
	if err != nil {
		return err
	}
	defer data.Close()
	volumes, err := os.OpenRoot(r.staging())
	if err != nil {
		return err
	}
	defer volumes.Close()
	if r.head, err = unpack(ctx, archive, data, volumes); err != nil {
		return err
	}
	if _, err := data.Stat(databaseEntry); err != nil {
		return damaged("it has no database")
	}
	return nil
}

// checkBlobs makes sure that all that the records refer to is there, and whole.
func (r *restorer) checkBlobs(ctx context.Context) error {
	blobs, err := blob.Open(r.path(blobsDir))
	if err != nil {
		return err
	}
	wanted, err := referredTo(ctx, r.records)
	if err != nil {
		return err
	}
	for _, b := range wanted {
		if blob.Shelf(b.GetShelf()) == blob.States {
			err = checkState(blobs, b.GetKey())
		} else {
			_, err = blobs.Path(blob.Images, b.GetKey())
		}
		if err != nil {
			user, _ := r.records.UserOf(ctx, b.GetKey())
			return damaged(fmt.Errorf("%s: %w", user, err))
		}
	}
	return nil
}

func checkState(blobs *blob.Store, key string) error {
	state, err := blobs.State(blob.States, key)
	if err != nil {
		return err
	}
	_, imageErr := blobs.Path(blob.Images, state.Image)
	_, runtimeErr := blobs.Path(blob.Runtimes, state.Runtime)
	return errors.Join(state.Verify(), imageErr, runtimeErr)
}

func (r *restorer) placeVolumes(ctx context.Context) error {
	ids, err := r.records.VolumeIDs(ctx)
	if err != nil {
		return err
	}
	home := control.LocalNode
	if r.Bucket != nil && len(ids) > 0 {
		if r.VolumeDir == "" {
			return errors.New("the backup has volumes: name the storage that the nodes will have with --volume-dir")
		}
		if home, err = volume.NameStore(r.VolumeDir); err != nil {
			return err
		}
	}
	for _, id := range ids {
		placed := filepath.Join(r.volumeDir(), filepath.Base(imageName(id)))
		// Unlike a rename, a link replaces nothing.
		switch err := os.Link(filepath.Join(r.staging(), filepath.Base(placed)), placed); {
		case errors.Is(err, os.ErrExist):
			return fmt.Errorf("%s exists, and a restore replaces nothing: choose another --volume-dir", placed)
		case errors.Is(err, os.ErrNotExist):
			return damaged("it lacks volume " + id)
		case err != nil:
			return err
		}
		r.undo = append(r.undo, func() error { return os.Remove(placed) })
	}
	return errors.Join(os.RemoveAll(r.staging()), syncDisk(r.volumeDir()), r.records.MoveVolumes(ctx, home))
}

func (r *restorer) keepKeys(context.Context) error {
	return r.dir.KeepKeys([32]byte(r.head.MasterKey), r.head.APIKey)
}

// moveRecords is the last step that can fail, since it is the one with no undoing.
func (r *restorer) moveRecords(ctx context.Context) error {
	if r.postgres == nil {
		return nil
	}
	return r.records.CopyTo(ctx, r.postgres)
}

func (r *restorer) finish() error {
	var err error
	if r.postgres != nil {
		err = os.Remove(r.path(databaseEntry))
	}
	if r.Bucket != nil {
		err = errors.Join(err, os.RemoveAll(r.path(blobsDir)))
	}
	return errors.Join(err, r.dir.Finish())
}

func syncDisk(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}
