package blob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// ListStates names every saved state, those whose upload did not finish too.
func (s *Store) ListStates(ctx context.Context) ([]string, error) {
	if s.bucket == nil {
		return s.Keys(States)
	}
	manifests, err := s.bucket.List(ctx, manifestsDir)
	if err != nil {
		return nil, err
	}
	deleted, err := s.bucket.List(ctx, deletedDir)
	for key := range deleted {
		delete(manifests, key)
	}
	return slices.Sorted(maps.Keys(manifests)), err
}

// DeleteState removes a saved state. In the bucket its manifest stays for a while:
// see SweepBucket.
func (s *Store) DeleteState(ctx context.Context, key string) error {
	if err := s.Remove(States, key); err != nil || s.bucket == nil || !validKey.MatchString(key) {
		return err
	}
	if err := s.bucket.Write(ctx, deletedDir+"/"+key, []byte("\n")); err != nil {
		return err
	}
	return s.deleteFiles(ctx, key)
}

func (s *Store) deleteFiles(ctx context.Context, key string) error {
	dir := objectName(States, key)
	files, err := s.bucket.List(ctx, dir)
	if err != nil {
		return err
	}
	return forEach(files, func(name string, _ Object) error { return s.bucket.Delete(ctx, dir+"/"+name) })
}

// DropDeleted removes the local copies of states that were deleted through other nodes.
func (s *Store) DropDeleted(ctx context.Context) (dropped []string, err error) {
	if s.bucket == nil {
		return nil, nil
	}
	// These come first: each was in the bucket before it was here.
	local, err := s.Keys(States)
	if err != nil || len(local) == 0 {
		return nil, err
	}
	saved, err := s.ListStates(ctx)
	if err != nil {
		return nil, err
	}
	for _, key := range local {
		if _, found := slices.BinarySearch(saved, key); !found {
			dropped, err = append(dropped, key), errors.Join(err, s.Remove(States, key))
		}
	}
	return dropped, err
}

// SweepBucket removes the images, runtimes and packs that nothing needs. inUse holds
// what every node's guests had at some moment after since.
//
// Any number of nodes may save, start and sweep meanwhile. A guest that is not in
// inUse came from a template, which is, or from a state that was not yet deleted at
// since, whose manifest therefore still counts. One that had already ended wrote its
// last manifest before the listing. Anything else is newer than since.
func (s *Store) SweepBucket(ctx context.Context, inUse []string, since time.Time) error {
	if s.bucket == nil {
		return nil
	}
	if err := s.buryDeleted(ctx, since); err != nil {
		return err
	}
	needed, err := s.neededByManifests(ctx)
	if err != nil {
		return err
	}
	for _, key := range inUse {
		needed[key] = true
	}
	for _, dir := range []string{string(Images), string(Runtimes), packsDir, wantedDir} {
		objects, err := s.bucket.List(ctx, dir)
		if err != nil {
			return err
		}
		err = forEach(objects, func(key string, object Object) error {
			if needed[key] || !object.Stored.Before(since) {
				return nil
			}
			if mark, err := s.bucket.Stat(ctx, wantedDir+"/"+key); !errors.Is(err, fs.ErrNotExist) && (err != nil || !mark.Stored.Before(since)) {
				return err
			}
			return s.bucket.Delete(ctx, dir+"/"+key)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mendTime outlasts a sweep and the wait for the next.
const mendTime = time.Hour

// MendImages uploads again those of some images that were lately stored here, if the
// bucket lacks them. A sweep may have removed an old copy just after Share found it.
func (s *Store) MendImages(ctx context.Context, images []string) (err error) {
	if s.bucket == nil {
		return nil
	}
	for _, key := range images {
		if stored, missing := s.StoredAt(key); missing == nil && time.Since(stored) < mendTime {
			err = errors.Join(err, s.ensure(ctx, Images, key))
		}
	}
	return err
}

// buryDeleted removes the last of the states that were deleted before a time.
func (s *Store) buryDeleted(ctx context.Context, before time.Time) error {
	deleted, err := s.bucket.List(ctx, deletedDir)
	if err != nil {
		return err
	}
	return forEach(deleted, func(key string, mark Object) error {
		if !mark.Stored.Before(before) {
			return nil
		}
		// Again, since the deletion may have been cut short, or have overtaken an upload.
		if err := s.deleteFiles(ctx, key); err != nil {
			return err
		}
		if err := s.bucket.Delete(ctx, manifestsDir+"/"+key); err != nil {
			return err
		}
		return s.bucket.Delete(ctx, deletedDir+"/"+key)
	})
}

// needs remembers what manifests refer to, so that a sweep reads only the new ones.
type needs struct {
	mu      sync.Mutex
	byState map[storedManifest][]string
}

type storedManifest struct {
	key    string
	stored int64
}

// neededByManifests fails on one that cannot be read, since that may need anything.
func (s *Store) neededByManifests(ctx context.Context) (map[string]bool, error) {
	s.needs.mu.Lock()
	defer s.needs.mu.Unlock()
	manifests, err := s.bucket.List(ctx, manifestsDir)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	current, needed := make(map[storedManifest][]string, len(manifests)), map[string]bool{}
	err = forEach(manifests, func(key string, object Object) error {
		version := storedManifest{key, object.Stored.UnixNano()}
		keys, known := s.needs.byState[version]
		if !known {
			state, err := s.readManifest(ctx, key)
			if err != nil {
				return fmt.Errorf("saved state %s: %w", key, err)
			}
			keys = append(state.Packs(), state.Image, state.Runtime)
		}
		mu.Lock()
		defer mu.Unlock()
		current[version] = keys
		for _, key := range keys {
			needed[key] = true
		}
		return nil
	})
	s.needs.byState = current
	return needed, err
}

// forEach visits a few objects at a time, until one fails.
func forEach(objects map[string]Object, visit func(name string, object Object) error) error {
	visits, failed := errgroup.WithContext(context.Background())
	visits.SetLimit(transfers)
	for name, object := range objects {
		if failed.Err() != nil {
			break
		}
		visits.Go(func() error { return visit(name, object) })
	}
	return visits.Wait()
}
