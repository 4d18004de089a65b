package pack

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	blockSize = 256 << 10
	// The host lets one thread at a time write to a file. So past onePackSize, new
	// blocks go to each of newPacks in turn, a stripe at a time.
	onePackSize, newPacks, stripeSize = 32 << 20, 2, 1 << 20
)

// MaxPacks bounds the packs of one disk.
const MaxPacks = 12

// Writer makes the map of a disk, and packs of the blocks that no earlier one has.
type Writer struct {
	known  map[xxh3.Uint128]block
	blocks []block

	// create is called for a pack's first block, so an unchanged disk makes no file.
	create  func(ID) (io.Writer, error)
	fresh   [newPacks]freshPack
	written int64

	// parts is the block being gathered, which ends at the guest's offset next.
	parts [][]byte
	next  uint64
}

type freshPack struct {
	id   ID
	file io.Writer
	size int64
}

// NewWriter builds on the packs of the last map that are still to be had, whose
// sizes are given. One that is mostly out of use is left behind, so deleted
// files do not hold their space for ever.
func NewWriter(last Map, sizes map[ID]int64, create func(ID) (io.Writer, error)) *Writer {
	use := last.Use()
	maps.DeleteFunc(use, func(id ID, used int64) bool { return sizes[id] == 0 || used < sizes[id]/2 })
	worthwhile := slices.SortedFunc(maps.Keys(use), func(a, b ID) int { return cmp.Compare(use[b], use[a]) })
	worthwhile = worthwhile[:min(len(worthwhile), MaxPacks-newPacks)]

	w := &Writer{known: map[xxh3.Uint128]block{}, create: create}
	for _, b := range last.blocks {
		if slices.Contains(worthwhile, b.Pack) {
			w.known[b.Hash] = b
		}
	}
	return w
}

// Append adds data, which must not change before Finish. Blocks are cut by where
// it lies in the guest, so that they stay the same when other data comes or goes.
func (w *Writer) Append(at uint64, data []byte) error {
	for len(data) > 0 {
		if at != w.next || at%blockSize == 0 {
			if err := w.endBlock(); err != nil {
				return err
			}
		}
		size := min(uint64(len(data)), blockSize-at%blockSize)
		w.parts, data = append(w.parts, data[:size]), data[size:]
		at += size
		w.next = at
	}
	return nil
}

// Finish gives the map of all that was appended.
func (w *Writer) Finish() (Map, error) {
	err := w.endBlock()
	return Map{w.blocks}, err
}

func (w *Writer) endBlock() (err error) {
	if len(w.parts) == 0 {
		return nil
	}
	data := w.parts[0]
	if len(w.parts) > 1 {
		data = bytes.Join(w.parts, nil)
	}
	w.parts = w.parts[:0]
	hash := xxh3.Hash128(data)
	b, ok := w.known[hash]
	if !ok {
		if b, err = w.write(hash, data); err != nil {
			return err
		}
		w.known[hash] = b
	}
	w.blocks = append(w.blocks, b)
	return nil
}

func (w *Writer) write(hash xxh3.Uint128, data []byte) (_ block, err error) {
	to := &w.fresh[max(0, w.written-onePackSize)/stripeSize%newPacks]
	if to.file == nil {
		to.id = ID(rand.Uint64())
		if to.file, err = w.create(to.id); err != nil {
			return block{}, err
		}
	}
	b := block{Hash: hash, Pack: to.id, Offset: to.size, Size: int64(len(data))}
	to.size, w.written = to.size+b.Size, w.written+b.Size
	_, err = to.file.Write(data)
	return b, err
}
