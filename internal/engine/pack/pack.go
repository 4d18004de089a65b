// Package pack stores a guest's disk so that a save writes only what changed.
// Its memory is stored in the same way, as another disk.
//
// The disk is cut into blocks, each known by a hash of its content. A pack is a
// file of blocks that never changes, and so can be shared by many states. A Map
// says in which pack each block of one state lies.
package pack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/zeebo/xxh3"
)

// ID names a pack.
type ID uint64

// block is stored as it is, in little-endian order. Its hash need not resist
// attack: a guest that makes two blocks collide spoils only its own disk.
type block struct {
	Hash   xxh3.Uint128
	Pack   ID
	Offset int64
	Size   int64
}

// Map lists the blocks of a disk in order.
type Map struct {
	blocks []block
}

// ParseMap reads what Bytes gave.
func ParseMap(stored []byte) (Map, error) {
	if len(stored)%binary.Size(block{}) != 0 {
		return Map{}, errors.New("a map of pages is cut short")
	}
	blocks := make([]block, len(stored)/binary.Size(block{}))
	_, err := binary.Decode(stored, binary.LittleEndian, blocks)
	return Map{blocks}, err
}

// Bytes gives the map as it is stored.
func (m Map) Bytes() ([]byte, error) { return binary.Append(nil, binary.LittleEndian, m.blocks) }

// Size is that of the disk, with blocks that are alike each counted.
func (m Map) Size() (size int64) {
	for _, b := range m.blocks {
		size += b.Size
	}
	return size
}

// Use gives the bytes that the disk has in each of its packs.
func (m Map) Use() map[ID]int64 {
	type place struct {
		pack   ID
		offset int64
	}
	use, counted := map[ID]int64{}, map[place]bool{}
	for _, b := range m.blocks {
		if at := (place{b.Pack, b.Offset}); !counted[at] {
			counted[at] = true
			use[b.Pack] += b.Size
		}
	}
	return use
}

// Reader reads a disk from its packs.
type Reader struct {
	blocks []block
	// ends has the disk's offset at which each block ends.
	ends  []int64
	packs map[ID]io.ReaderAt
}

// NewReader needs every pack that the map uses.
func NewReader(m Map, packs map[ID]io.ReaderAt) (*Reader, error) {
	r := &Reader{blocks: m.blocks, packs: packs}
	var end int64
	for _, b := range m.blocks {
		if packs[b.Pack] == nil || b.Size <= 0 || b.Size > blockSize {
			return nil, fmt.Errorf("a block of pack %x is missing", b.Pack)
		}
		end += b.Size
		r.ends = append(r.ends, end)
	}
	return r, nil
}

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(into []byte, offset int64) (done int, err error) {
	for i := sort.Search(len(r.ends), func(i int) bool { return r.ends[i] > offset }); done < len(into); i++ {
		if i == len(r.blocks) {
			return done, io.EOF
		}
		b, left := r.blocks[i], r.ends[i]-offset-int64(done)
		n, err := r.packs[b.Pack].ReadAt(into[done:min(len(into), done+int(left))], b.Offset+b.Size-left)
		if done += n; err != nil {
			return done, err
		}
	}
	return done, nil
}
