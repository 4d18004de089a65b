package gvisor

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"

	"hutch/internal/engine/pack"
)

// serialIO is one of gVisor's asynchronous files that takes one call at a time.
// The work is done in Wait, when gVisor holds no lock.
type serialIO struct {
	stateio.NoRegisterClientFD
	memory []unix.Iovec
	// do gets each piece of the memory, and the size of those before it.
	do func(before uint64, data []byte) error
}

func (*serialIO) MaxRanges() int   { return hostfd.MaxReadWriteIov }
func (*serialIO) MaxParallel() int { return 1 }

func (s *serialIO) Wait(all []stateio.Completion, _ int) ([]stateio.Completion, error) {
	if s.memory == nil {
		return all, nil
	}
	var result stateio.Completion
	for _, piece := range s.memory {
		if result.Err = s.do(result.N, stateio.SliceFromIovec(piece)); result.Err != nil {
			break
		}
		result.N += piece.Len
	}
	s.memory = nil
	return append(all, result), nil
}

func onePiece(data []byte) []unix.Iovec {
	return []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}
}

// pagesWriter takes the pages of the guest's memory or disk into packs.
type pagesWriter struct {
	serialIO
	packs *pack.Writer
	fresh *packFiles
}

func (*pagesWriter) MaxWriteBytes() uint64 { return 16 << 20 }
func (*pagesWriter) Reserve(uint64)        {}
func (*pagesWriter) Close() error          { return nil }

// NeedRegisterSourceFD is true because only then does gVisor promise to say where pages lie.
func (*pagesWriter) NeedRegisterSourceFD() bool { return true }

func (w *pagesWriter) AddWrite(id int, _ stateio.SourceFile, at memmap.FileRange, data []byte) {
	w.AddWritev(id, 0, nil, []memmap.FileRange{at}, onePiece(data))
}

func (w *pagesWriter) AddWritev(_ int, _ uint64, _ stateio.SourceFile, ranges []memmap.FileRange, memory []unix.Iovec) {
	// The ranges and the pieces of memory may be cut at different places.
	var current memmap.FileRange
	w.memory, w.do = memory, func(_ uint64, data []byte) error {
		for len(data) > 0 {
			if current.Length() == 0 {
				current, ranges = ranges[0], ranges[1:]
			}
			size := min(uint64(len(data)), current.Length())
			if err := w.packs.Append(current.Start, data[:size]); err != nil {
				return err
			}
			current.Start, data = current.Start+size, data[size:]
		}
		return nil
	}
}

// Finalize writes the last blocks, while the guest still cannot change them.
func (w *pagesWriter) Finalize() error {
	_, err := w.packs.Finish()
	return errors.Join(err, w.fresh.close())
}

// pagesReader gives them back, on one thread, so that the guest has a processor meanwhile.
type pagesReader struct {
	serialIO
	pages  io.ReaderAt
	packs  []*os.File
	closed func()
}

// MaxReadBytes is small, since a page that the guest waits for queues behind one read.
func (*pagesReader) MaxReadBytes() uint64 { return 256 << 10 }

func (r *pagesReader) Close() (err error) {
	r.closed()
	for _, file := range r.packs {
		err = errors.Join(err, file.Close())
	}
	return err
}

func (r *pagesReader) AddRead(id int, offset int64, _ stateio.DestinationFile, _ memmap.FileRange, data []byte) {
	r.AddReadv(id, offset, 0, nil, nil, onePiece(data))
}

func (r *pagesReader) AddReadv(_ int, offset int64, _ uint64, _ stateio.DestinationFile, _ []memmap.FileRange, memory []unix.Iovec) {
	r.memory, r.do = memory, func(before uint64, data []byte) error {
		// One call is cheaper than a fault for each page, which does the same if this fails.
		_ = unix.Madvise(data, unix.MADV_POPULATE_WRITE)
		if _, err := r.pages.ReadAt(data, offset+int64(before)); err != nil {
			// gVisor would run on with files that can be neither read nor saved. This way the state is kept.
			die(fmt.Errorf("its saved state could not be loaded, as happens when the host's disk fills: %w", err))
		}
		return nil
	}
}
