package blob

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// writebackInterval is longer than an idle guest takes to save, which a look would only hold up.
const writebackInterval = 15 * time.Millisecond

// flushingEarly keeps the disk busy with the files of dir while write fills
// them, so that little is left for the sync that follows.
func flushingEarly(dir string, write func() error) error {
	written := make(chan struct{})
	defer startWriteback(dir)
	defer close(written)
	go func() {
		for {
			select {
			case <-written:
				return
			case <-time.After(writebackInterval):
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
