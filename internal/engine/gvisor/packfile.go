package gvisor

import (
	"io"
	"os"

	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
)

// packBatch gathers the small blocks of sparse memory, which the host then caches in
// larger pieces. More would slow the saving of a large guest.
const packBatch = 256 << 10

// packFile writes many blocks in one call, and copies none. A block must not change before flush.
type packFile struct {
	file    *os.File
	waiting []safemem.Block
	size    int
}

func (p *packFile) Write(block []byte) (int, error) {
	p.waiting = append(p.waiting, safemem.BlockFromSafeSlice(block))
	if p.size += len(block); p.size < packBatch {
		return len(block), nil
	}
	return len(block), p.flush()
}

func (p *packFile) flush() error {
	left := safemem.BlockSeqFromSlice(p.waiting)
	p.waiting, p.size = nil, 0
	for !left.IsEmpty() {
		written, err := hostfd.Pwritev2(int32(p.file.Fd()), left, -1, 0)
		if err != nil {
			return err
		} else if written == 0 {
			return io.ErrShortWrite
		}
		left = left.DropFirst64(written)
	}
	return nil
}
