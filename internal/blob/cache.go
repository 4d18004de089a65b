package blob

import (
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Cache bounds the local copies of the states and images that are in the bucket.
type Cache struct {
	// Bytes is what they may take.
	Bytes int64
	// DiskReserve is what no download may eat into. Copies give way at twice that.
	DiskReserve int64
	// Grace keeps a copy after its last use, for whoever is about to open it.
	Grace time.Duration
	// InUse, if set, tells the images that must stay.
	InUse func(key string) bool
}

type cache struct {
	Cache

	mu      sync.Mutex
	entries map[cacheKey]cacheEntry
}

type cacheKey struct {
	shelf Shelf
	key   string
}

type cacheEntry struct {
	size  int64
	used  time.Time
	packs []string
}

// UseBucket makes the bucket the home of states, images and runtimes, and what is
// local a cache of it. Call it before any other method.
func (s *Store) UseBucket(bucket *Bucket, limits Cache) error {
	s.bucket, s.cache.Cache, s.cache.entries = bucket, limits, map[cacheKey]cacheEntry{}
	for _, shelf := range []Shelf{Images, States} {
		keys, err := s.Keys(shelf)
		if err != nil {
			return err
		}
		for _, key := range keys {
			s.enter(shelf, key)
		}
	}
	return nil
}

// enter notes a local blob in the cache, as last used when it was written.
func (s *Store) enter(shelf Shelf, key string) {
	if s.bucket == nil || shelf != Images && shelf != States {
		return
	}
	path, _ := s.place(shelf, key)
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	entry := cacheEntry{size: info.Size(), used: info.ModTime()}
	if state, err := ReadState(path); err == nil {
		entry.size, entry.packs = state.Size(), state.Packs()
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.entries[cacheKey{shelf, key}] = entry
}

// Packs names the state's files that outlive it in the bucket, while others need them.
func (s *State) Packs() (names []string) {
	for _, file := range s.Files {
		if file.IsCommon() {
			names = append(names, file.Name)
		}
	}
	return names
}

func (c *cache) touch(shelf Shelf, key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry, ok := c.entries[cacheKey{shelf, key}]; ok {
		entry.used = time.Now()
		c.entries[cacheKey{shelf, key}] = entry
	}
}

func (c *cache) forget(shelf Shelf, key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, cacheKey{shelf, key})
}

func (c *cache) statesWith(file File) (keys []string) {
	if !file.IsCommon() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for at, entry := range c.entries {
		if slices.Contains(entry.packs, file.Name) {
			keys = append(keys, at.key)
		}
	}
	return keys
}

// byUse lists the copies, last used first, and adds up their sizes.
func (c *cache) byUse() (order []cacheKey, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.entries {
		total += entry.size
	}
	return slices.SortedFunc(maps.Keys(c.entries), func(a, b cacheKey) int { return c.entries[b].used.Compare(c.entries[a].used) }), total
}

// claim gives the size of a copy, and whether it may go.
func (c *cache) claim(at cacheKey) (size int64, ok bool) {
	if c.InUse != nil && c.InUse(at.key) {
		return 0, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries[at]
	return entry.size, ok && time.Since(entry.used) >= c.Grace
}

// Cached gives the keys of at most limit copies, last used first.
func (s *Store) Cached(limit int) (keys []string) {
	order, _ := s.cache.byUse()
	for _, at := range order[:min(limit, len(order))] {
		keys = append(keys, at.key)
	}
	return keys
}

// Trim removes the copies that were used longest ago, until the rest fit.
func (s *Store) Trim() error { return s.trim(0) }

func (s *Store) trim(coming int64) (err error) {
	order, total := s.cache.byUse()
	for _, at := range slices.Backward(order) {
		if total+coming <= s.cache.Bytes && s.hasFree(coming+2*s.cache.DiskReserve) {
			break
		}
		if size, ok := s.cache.claim(at); ok {
			total -= size
			err = errors.Join(err, s.Remove(at.shelf, at.key))
		}
	}
	return err
}

func (s *Store) makeRoom(size int64) error {
	if err := s.trim(size); err != nil || s.hasFree(size+s.cache.DiskReserve) {
		return err
	}
	return syscall.ENOSPC
}

func (s *Store) hasFree(size int64) bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(s.dir, &disk) != nil || int64(disk.Bavail)*disk.Bsize >= size
}
