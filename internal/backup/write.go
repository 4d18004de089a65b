package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch/internal/control"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	copyAttempts = 5
	// capturesAtOnce leaves most of the machine to the sandboxes.
	capturesAtOnce = 2
)

// Source is a running installation.
type Source struct {
	Store   *store.Store
	Control *control.Control
	// ScratchDir is private, and has room for a copy of the records.
	ScratchDir string
}

// writer is one backup under way.
type writer struct {
	Source
	holds *store.Backup
	files *tar.Writer
	// records is the copy, in dir.
	records *store.Store
	dir     string
}

// Write gives the entries of an archive, for Seal, and says what they hold.
//
// The records are those of one moment. Each sandbox that was running then is saved
// afterwards, and each volume after that, so nothing in the archive is older than
// that moment, and no volume is older than a sandbox that mounts it.
func (s Source) Write(ctx context.Context, entries io.Writer) (summary string, err error) {
	w := &writer{Source: s, holds: s.Store.BeginBackup(), files: tar.NewWriter(entries)}
	defer w.keepHolding(ctx)()
	defer w.dropRecords()
	for _, step := range []func(context.Context) error{w.copyRecords, w.captureSandboxes, w.addVolumes, w.addBlobs} {
		if err := step(ctx); err != nil {
			return "", err
		}
	}
	contents, err := w.records.Contents(ctx)
	if err == nil {
		err = w.addRecords()
	}
	if err != nil {
		return "", err
	}
	return describe(contents), errors.Join(addBytes(w.files, endEntry, nil), w.files.Close())
}

func (w *writer) keepHolding(ctx context.Context) (release func()) {
	ctx = context.WithoutCancel(ctx)
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(store.BackupLease / 6):
				// Should the lease run out, the backup fails on what it finds missing.
				_ = w.holds.Renew(ctx)
			case <-stop:
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
		if err := w.holds.End(ctx); err != nil {
			slog.WarnContext(ctx, "a backup's checkpoints stay until their lease ends", "error", err)
		}
		w.Control.CollectSoon()
	}
}

func (w *writer) copyRecords(ctx context.Context) (err error) {
	for range copyAttempts {
		w.dropRecords()
		if w.dir, err = os.MkdirTemp(w.ScratchDir, ""); err != nil {
			return err
		}
		if w.records, err = store.OpenCopy(ctx, w.dir); err != nil {
			return err
		}
		if err = w.holds.CopyRecords(ctx, w.records); !errors.Is(err, store.ErrStale) {
			break
		}
	}
	return err
}

func (w *writer) dropRecords() {
	if w.records != nil {
		w.records.Close()
	}
	_ = os.RemoveAll(w.dir) // The server's next start clears what is left.
}

func (w *writer) captureSandboxes(ctx context.Context) error {
	sandboxes, err := w.records.Unpaused(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(capturesAtOnce)
	for _, sb := range sandboxes {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := w.capture(ctx, sb); err != nil {
				return fmt.Errorf("sandbox %s: %w", sb.ID, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (w *writer) capture(ctx context.Context, sb *sandbox.Sandbox) error {
	paused, err := w.Control.Capture(ctx, sb.ID, w.holds.Holder(sb.ID))
	if errors.Is(err, sandbox.ErrNotFound) {
		// It has ended since, or it serves a template build.
		return w.records.Apply(ctx, store.Delete(sb))
	} else if err != nil {
		return err
	}
	level, err := w.Store.NeededCPU(ctx, paused.Saved.ID)
	if err != nil {
		return err
	}
	return w.records.Apply(ctx, store.Replace(sb, *paused, level))
}

func (w *writer) addVolumes(ctx context.Context) error {
	ids, err := w.records.VolumeIDs(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := w.addVolume(ctx, id); err != nil {
			return fmt.Errorf("volume %s: %w", id, err)
		}
	}
	return nil
}

func (w *writer) addVolume(ctx context.Context, id string) error {
	var piece *nodev1.ReadImageResponse
	node, err := w.Control.VolumeNode(ctx, id)
	if err == nil {
		piece, err = node.ReadImage(ctx, &nodev1.ReadImageRequest{VolumeId: id})
	}
	if err != nil {
		if _, lookup := w.Store.VolumeUse(ctx, id, ""); errors.Is(lookup, sandbox.ErrNotFound) {
			// It was deleted since, and so were the sandboxes that mounted it.
			return w.records.DropVolume(ctx, id)
		}
		return err
	}
	size := header(path.Join(volumesArea, id, sizeEntry), 0, 0o600)
	size.PAXRecords = map[string]string{sizeRecord: strconv.FormatInt(piece.GetSize(), 10)}
	for err = w.files.WriteHeader(size); err == nil && len(piece.GetData()) > 0; {
		if err = addBytes(w.files, path.Join(volumesArea, id, strconv.FormatInt(piece.GetOffset(), 10)), piece.GetData()); err == nil {
			piece, err = node.ReadImage(ctx, &nodev1.ReadImageRequest{
				VolumeId: id, CopyId: piece.GetCopyId(), Offset: piece.GetOffset() + int64(len(piece.GetData())),
			})
		}
	}
	return err
}

func (w *writer) addRecords() error {
	// Closing leaves all of the database in its one file.
	if err := w.records.Close(); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(w.dir, path.Base(databaseEntry)))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err = w.files.WriteHeader(header(databaseEntry, info.Size(), 0o600)); err == nil {
		_, err = io.Copy(w.files, file)
	}
	return err
}
