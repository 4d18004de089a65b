package blob

import (
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// checksumMemory spares a large file a second reading, which would take most of
// a resume. It holds only while the file has not been written to and is still
// whole in memory, since bytes that come from the disk again may have rotted.
type checksumMemory struct {
	mu    sync.Mutex
	known map[fileVersion][]uint32
}

var remembered checksumMemory

type fileVersion struct {
	device, inode  uint64
	size, modified int64
}

func (m *checksumMemory) sums(file *os.File, info fs.FileInfo, read func() ([]uint32, error)) ([]uint32, error) {
	const smallest, mostFiles = 8 << 20, 4096
	if info.Size() < smallest {
		return read()
	}
	stat := info.Sys().(*syscall.Stat_t)
	version := fileVersion{stat.Dev, stat.Ino, info.Size(), info.ModTime().UnixNano()}
	m.mu.Lock()
	sums, ok := m.known[version]
	m.mu.Unlock()
	if ok && inMemory(file, info.Size()) {
		return sums, nil
	}
	sums, err := read()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil || len(m.known) >= mostFiles {
		m.known = map[fileVersion][]uint32{}
	}
	m.known[version] = sums
	return sums, nil
}

// inMemory reports whether the host's page cache holds all of a file.
func inMemory(file *os.File, size int64) bool {
	mapping, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(mapping) }()
	pages := make([]byte, (len(mapping)+os.Getpagesize()-1)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[0])), uintptr(size), uintptr(unsafe.Pointer(&pages[0])))
	return errno == 0 && !slices.ContainsFunc(pages, func(state byte) bool { return state&1 == 0 })
}
