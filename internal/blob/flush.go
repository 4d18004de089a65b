package blob

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// flushingEarly keeps the disk busy with the files of dir while write fills
// them, so that little is left for the sync that follows.
func flushingEarly(dir string, write func() error) error {
	written := make(chan struct{})
	defer close(written)
	go func() {
		// An idle guest is saved in a few milliseconds.
		for wait := time.Millisecond; ; wait = min(wait+wait/8, 20*time.Millisecond) {
			select {
			case <-written:
				startWriteback(dir)
				return
			case <-time.After(wait):
				startWriteback(dir)
			}
		}
	}()
	return write()
}

// startWriteback is only a hint. Errors stay with each file for its sync to report.
func startWriteback(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if file, err := os.Open(filepath.Join(dir, entry.Name())); err == nil {
			_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
			_ = file.Close()
		}
	}
}
