package process

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/agent/output"
)

const (
	// floodSize is how much a process prints before its pipe is worth widening.
	floodSize = 64 << 10
	// maxPipeSize is the most that a process can leave behind in a pipe.
	maxPipeSize = 1 << 20
)

type buffer [output.MaxChunk]byte

// buffers lets a pump hold none while it waits.
var buffers = sync.Pool{New: func() any { return new(buffer) }}

// pump moves one of a process's outputs into its log.
type pump struct {
	file    *os.File
	log     *output.Log
	channel output.Channel
	moved   int64
}

// run calls drained at the end of the output or, if the file's read deadline
// passes first, once what was waiting has been moved. After that it goes on
// reading, so that children which outlive the process get no SIGPIPE.
func (p *pump) run(drained func()) {
	err := p.moveAll()
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		drained()
		return
	}
	_ = p.file.SetReadDeadline(time.Time{})
	limit := p.moved + maxPipeSize
	for err = nil; err == nil && p.moved < limit; {
		err = p.move(false)
	}
	drained()
	_ = p.moveAll()
}

func (p *pump) moveAll() error {
	for {
		if err := p.move(true); err != nil {
			return err
		}
	}
}

// move makes one read. A terminal ends with EIO where a pipe ends with io.EOF.
func (p *pump) move(wait bool) error {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		err = p.moveFrom(int(fd))
		return !wait || !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

func (p *pump) moveFrom(fd int) error {
	buf, _ := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	n, err := unix.Read(fd, buf[:])
	switch {
	case errors.Is(err, unix.EINTR):
		return nil
	case err != nil:
		return err
	case n == 0:
		return io.EOF
	}
	p.log.Write(p.channel, buf[:n])
	if p.moved < floodSize && p.moved+int64(n) >= floodSize {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, output.MaxChunk)
	}
	p.moved += int64(n)
	return nil
}
