package volume

// An image that meets a full disk loses writes. So the part of a volume's free
// space that the host could not supply is taken up by a filler: a file whose
// blocks are allocated and never written, and so cost the host nothing.
//
// Each volume is offered all of the host's room, since an equal share would
// refuse writes that fit. What several write at once between two fittings comes
// out of the reserve.

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	fillerName  = "filler"
	fitInterval = 100 * time.Millisecond
	// fitSlack spares the journal: a filler may be off by this fraction of the room.
	fitSlack = 16
)

// usage is in bytes.
type usage struct {
	free, filler int64
	// owed is what the volume has accepted and its image does not hold yet.
	owed int64
}

func fillerPath(mount string) string { return filepath.Join(mount, scratchArea, fillerName) }

func (s *Store) measure(id, mount string) (usage, error) {
	var space unix.Statfs_t
	var filler, image unix.Stat_t
	if err := unix.Stat(fillerPath(mount), &filler); err != nil && !errors.Is(err, unix.ENOENT) {
		return usage{}, err
	}
	path, err := s.imagePath(id)
	if err := errors.Join(err, unix.Statfs(filepath.Join(mount, scratchArea), &space), unix.Stat(path, &image)); err != nil {
		return usage{}, err
	}
	used := int64(space.Blocks-space.Bfree)*space.Bsize - filler.Blocks*512
	return usage{free: int64(space.Bavail) * space.Bsize, filler: filler.Size, owed: max(0, used-image.Blocks*512)}, nil
}

// fit sizes a volume's filler. Calls for one volume are merged, and wait while it is frozen.
func (s *Store) fit(id, mount string) {
	_, _, _ = s.fitting.Do(id, func() (any, error) {
		// A volume may be unmounted, or read-only, at any time.
		if err := s.resizeFiller(id, mount); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EROFS) {
			slog.Debug("a volume's free space does not follow the host's", "volume", id, "error", err)
		}
		return struct{}{}, nil
	})
}

func (s *Store) resizeFiller(id, mount string) error {
	// In this order, data on its way to the image counts twice rather than never.
	now, err := s.measure(id, mount)
	if err != nil {
		return err
	}
	room, err := s.hostRoom()
	if err != nil {
		return err
	}
	room = max(0, room-max(now.owed, s.owed.Load()))
	size := max(0, now.filler+now.free-room)
	if size == now.filler || size > 0 && max(size-now.filler, now.filler-size) <= room/fitSlack {
		return nil
	}
	filler, err := os.OpenFile(fillerPath(mount), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer filler.Close()
	if size < now.filler {
		return filler.Truncate(size)
	}
	// If a guest was quicker, this takes what is left.
	return unix.Fallocate(int(filler.Fd()), 0, now.filler, size-now.filler)
}

// followHost fits the volumes that guests have, until ctx ends.
func (s *Store) followHost(ctx context.Context) {
	tick := time.NewTicker(fitInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			s.fitShelved()
		}
	}
}

func (s *Store) fitShelved() {
	mounts := map[string]string{}
	for place := range s.shelved.Range {
		mounts[filepath.Base(place.(string))] = place.(string)
	}
	var owed int64
	for id, mount := range mounts {
		now, _ := s.measure(id, mount) // Its fitting reports the error.
		owed += now.owed
	}
	s.owed.Store(owed)
	for id, mount := range mounts {
		// One that is frozen must not hold up the others.
		if _, busy := s.following.LoadOrStore(id, true); !busy {
			s.background.Go(func() {
				defer s.following.Delete(id)
				s.fit(id, mount)
			})
		}
	}
}
