package interpreter

import (
	"errors"
	"os"
	"sync"
	"syscall"
)

// maxPipeBytes is the most that a pipe can be made to hold, so one read empties it.
const maxPipeBytes = 1 << 20

// A capture passes on what a kernel and its children write to a pipe. A slow
// receiver slows the writer, so output of any size takes bounded memory.
type capture struct {
	reader, writer *os.File
	raw            syscall.RawConn
	deliver        func([]byte)

	mu     sync.Mutex // held from a read until its bytes are delivered
	buffer []byte
}

func newCapture(deliver func([]byte)) (*capture, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	raw, err := reader.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &capture{reader: reader, writer: writer, raw: raw, deliver: deliver, buffer: make([]byte, maxPipeBytes)}
	go func() {
		for open := true; open; {
			err := raw.Read(func(fd uintptr) bool {
				n, err := c.read(fd)
				open = n != 0
				return !errors.Is(err, syscall.EAGAIN)
			})
			open = open && err == nil
		}
	}()
	return c, nil
}

func (c *capture) read(fd uintptr) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := syscall.Read(int(fd), c.buffer)
	if n > 0 {
		c.deliver(c.buffer[:n])
	}
	return n, err
}

// drain returns once everything written so far has been delivered.
func (c *capture) drain() {
	_ = c.raw.Control(func(fd uintptr) { _, _ = c.read(fd) })
}
