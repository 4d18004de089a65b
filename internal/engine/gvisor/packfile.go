package gvisor

import (
	"errors"
	"io"
	"os"
	"sync"

	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
)

const (
	// packBatch gathers the small blocks of sparse memory, which the host then caches in
	// larger pieces. More would slow the saving of a large guest.
	packBatch = 256 << 10
	// queuedBatches keep one pack's thread at work while the other pack is fed.
	queuedBatches = 16
)

// packFile writes many blocks in one call, on a thread of its own, and copies none.
// A block must not change before close.
type packFile struct {
	waiting []safemem.Block
	size    int
	batches chan []safemem.Block
	// ended is closed once err is set, which is early only after a failure.
	ended chan struct{}
	err   error
	// close waits for the writes, and may be repeated.
	close func() error
}

func newPackFile(file *os.File) *packFile {
	p := &packFile{batches: make(chan []safemem.Block, queuedBatches), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		defer file.Close()
		for batch := range p.batches {
			if p.err = writeAll(file, safemem.BlockSeqFromSlice(batch)); p.err != nil {
				return
			}
		}
	}()
	p.close = sync.OnceValue(func() error {
		_ = p.send() // Its error is the one that follows.
		close(p.batches)
		<-p.ended
		return p.err
	})
	return p
}

func (p *packFile) Write(block []byte) (int, error) {
	p.waiting = append(p.waiting, safemem.BlockFromSafeSlice(block))
	if p.size += len(block); p.size < packBatch {
		return len(block), nil
	}
	return len(block), p.send()
}

func (p *packFile) send() error {
	select {
	case p.batches <- p.waiting:
		p.waiting, p.size = nil, 0
		return nil
	case <-p.ended:
		return p.err
	}
}

func writeAll(file *os.File, left safemem.BlockSeq) error {
	for !left.IsEmpty() {
		written, err := hostfd.Pwritev2(int32(file.Fd()), left, -1, 0)
		if err != nil {
			return err
		} else if written == 0 {
			return io.ErrShortWrite
		}
		left = left.DropFirst64(written)
	}
	return nil
}

// packFiles are the new packs of one save.
type packFiles []*packFile

func (all *packFiles) close() (err error) {
	for _, p := range *all {
		err = errors.Join(err, p.close())
	}
	return err
}
