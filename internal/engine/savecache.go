package engine

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/clock"
)

// spareCache keeps the files that a save writes to dir from crowding the guest's own out
// of its cgroup's page cache, until ctx ends. The next save would read those from the disk again.
func (c cgroup) spareCache(ctx context.Context, dir string) {
	const interval, margin = 50 * time.Millisecond, 512 << 20
	for clock.Sleep(ctx, interval) == nil {
		used, _ := readValue(c.path(c.pick("memory.usage_in_bytes", "memory.current")))
		if limit, ok := readValue(c.path(c.pick("memory.limit_in_bytes", "memory.max"))); !ok || used < limit-margin {
			continue
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if file, err := os.Open(filepath.Join(dir, entry.Name())); err == nil {
				// This drops only what has reached the disk.
				_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
				_ = file.Close()
			}
		}
	}
}
