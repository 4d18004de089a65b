package files

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const openFlags = unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK

// open is os.OpenFile without the four system calls that offer a file to the poller.
func open(path string, flags int, mode uint32) (descriptor, error) {
	for {
		fd, err := unix.Open(path, flags|openFlags, mode)
		if !errors.Is(err, unix.EINTR) {
			return descriptor(fd), err
		}
	}
}

// A descriptor is an open file that one goroutine owns.
type descriptor int

func (d descriptor) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		n, err := unix.Write(int(d), p[written:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

func (d descriptor) ReadAt(p []byte, offset int64) (int, error) {
	filled := 0
	for filled < len(p) {
		n, err := unix.Pread(int(d), p[filled:], offset+int64(filled))
		if n == 0 {
			return filled, io.EOF
		} else if err != nil && !errors.Is(err, unix.EINTR) {
			return filled, err
		}
		filled += max(n, 0)
	}
	return filled, nil
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

// file hands the descriptor over to an os.File.
func (d descriptor) file() *os.File { return os.NewFile(uintptr(d), "") } //nolint:gosec // An open descriptor is not negative.
