package process

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/agent/output"
)

const (
	// maxPipeSize is the most that a process can leave behind in a pipe.
	maxPipeSize = 1 << 20

	// A flood's writes are left to pile up for a while, because every chunk costs
	// the guest, the gateway and the caller far more than its bytes do.
	shortGather, longGather = 2 * time.Millisecond, 8 * time.Millisecond
	// floodReads is how many reads in quick succession make a flood.
	floodReads = 4
	// A read of this much, from a pipe or a terminal, may have left more behind.
	fullPipeRead, fullTerminalRead = output.MaxChunk / 2, 2 << 10
)

type buffer [output.MaxChunk]byte

// buffers lets a pump hold none while it waits.
var buffers = sync.Pool{New: func() any { return new(buffer) }}

// pump moves one of a process's outputs into its log.
type pump struct {
	// file is the pump's alone, and is replaced after each flood.
	file     *os.File
	terminal bool
	// longestGather is short for a process that may be answering its input.
	longestGather time.Duration
	// exited is closed when the process exits, and ends one wait.
	exited  <-chan struct{}
	log     *output.Log
	channel output.Channel
}

// run calls drained at the end of the output or, if ctx ends first, once what
// was waiting has been moved. After that it goes on reading, so that children
// which outlive the process get no SIGPIPE.
func (p *pump) run(ctx context.Context, drained func()) {
	if err := p.moveAll(ctx); !errors.Is(err, os.ErrDeadlineExceeded) {
		drained()
		return
	}
	_ = p.file.SetReadDeadline(time.Time{})
	for moved := 0; moved < maxPipeSize; {
		n, err := p.move(false)
		if moved += n; err != nil {
			break
		}
	}
	drained()
	_ = p.moveAll(context.WithoutCancel(ctx))
}

// moveAll gives os.ErrDeadlineExceeded if ctx ends before the output does.
func (p *pump) moveAll(ctx context.Context) error {
	for {
		if err := p.moveUntilFlood(ctx); err != nil {
			return err
		}
		if err := p.moveFlood(ctx); err != nil {
			return err
		}
	}
}

// moveUntilFlood passes each write on at once.
func (p *pump) moveUntilFlood(ctx context.Context) error {
	file, interrupted := p.file, make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = file.SetReadDeadline(time.Now())
		close(interrupted)
	})
	var err error
	for quickReads := 0; quickReads < floodReads && err == nil; quickReads++ {
		began := time.Now()
		if _, err = p.move(true); time.Since(began) > shortGather {
			quickReads = -1
		}
	}
	if !stop() {
		<-interrupted
		return os.ErrDeadlineExceeded
	}
	return err
}

// moveFlood reads by the clock until the output falls quiet. Meanwhile it keeps
// the descriptor from Go's poller, which every single write would wake.
func (p *pump) moveFlood(ctx context.Context) error {
	fd, err := duplicate(p.file)
	if err != nil {
		return nil //nolint:nilerr // With no descriptor to spare, the slow way still works.
	}
	_ = p.file.Close()
	defer func() { p.file = os.NewFile(uintptr(fd), "output") }()

	full := fullTerminalRead
	if !p.terminal {
		full = fullPipeRead
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, maxPipeSize)
	}
	for n, gather := 0, shortGather; ctx.Err() == nil; {
		gathering := n < full
		if gathering {
			p.wait(gather)
		}
		n, err = p.moveFrom(fd)
		if gathering && n < full/2 {
			gather = min(2*gather, p.longestGather)
		} else if n >= full+full/2 {
			gather = max(gather/2, shortGather/2)
		}
		switch empty := errors.Is(err, unix.EAGAIN); {
		case empty && gathering:
			return nil
		case err != nil && !empty:
			return err
		}
	}
	return os.ErrDeadlineExceeded
}

func (p *pump) wait(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-p.exited:
		p.exited = nil
	}
}

// move makes one read. A terminal ends with EIO where a pipe ends with io.EOF.
func (p *pump) move(wait bool) (n int, err error) {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		n, err = p.moveFrom(int(fd))
		return !wait || !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return n, err
}

func (p *pump) moveFrom(fd int) (int, error) {
	buf, _ := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	n, err := unix.Read(fd, buf[:])
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	p.log.Write(p.channel, buf[:n])
	return n, nil
}

func duplicate(file *os.File) (duplicated int, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) { duplicated, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return duplicated, errors.Join(closed, err)
}
