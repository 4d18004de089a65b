// Package output keeps what processes print, for readers that come, go and come
// back at an offset.
//
// A reader holds its writer back as a pipe would, and the bytes that it has yet
// to take are never dropped. The exception is a reader that starves another:
// it stops counting, and learns how much it has missed.
//
// Store.mu guards every log and reader of the store.
package output

import (
	"sync"
	"time"
)

type limits struct {
	// perChannel is how many of a channel's latest bytes are kept.
	perChannel uint64
	// blocks is how many blocks all channels together keep.
	blocks int
	// window is how far a writer runs ahead of a reader. It is well under
	// perChannel, so that bytes lost on their way can be sent again.
	window uint64
	// patience is how long one reader may keep another waiting.
	patience time.Duration
}

const (
	// MaxChunk is the most that a reader takes, or a writer should give, at once.
	MaxChunk = 256 << 10

	blockSize = 4 << 10
)

type block [blockSize]byte

var spareBlocks = sync.Pool{New: func() any { return new(block) }}

// Store holds the output of all the processes of a guest.
type Store struct {
	limits

	mu   sync.Mutex
	used int
	// holding has the channels that have blocks.
	holding map[*channel]struct{}
}

// NewStore keeps the latest 1 MiB of each channel, and 16 MiB in all.
func NewStore() *Store {
	return newStore(limits{perChannel: 1 << 20, blocks: 16 << 20 / blockSize, window: MaxChunk, patience: 5 * time.Second})
}

func newStore(l limits) *Store {
	return &Store{limits: l, holding: map[*channel]struct{}{}}
}

// shrink brings the store within its limit, as far as readers allow.
func (s *Store) shrink() {
	for s.used > s.blocks {
		var victim *channel
		for c := range s.holding {
			if c.spare() > 0 && (victim == nil || c.givesWayBefore(victim)) {
				victim = c
			}
		}
		if victim == nil {
			return
		}
		// Taking at least a share of it keeps this search rare.
		spare := victim.spare()
		victim.drop(min(spare, max(s.used-s.blocks, spare/4)))
	}
}

// channel is the bytes from start to end of one stream of output.
type channel struct {
	log    *Log
	id     Channel
	blocks []*block
	// start is where blocks[0] begins.
	start, end uint64
	// sent is the furthest that any reader has been sent.
	sent uint64
}

func (c *channel) givesWayBefore(other *channel) bool {
	if c.log.closed != other.log.closed {
		return c.log.closed
	}
	return len(c.blocks) > len(other.blocks)
}

// spare counts the leading blocks that no reader needs.
func (c *channel) spare() int {
	needed := c.end
	for r := range c.log.readers {
		if r.counts() {
			needed = min(needed, r.next[c.id])
		}
	}
	if needed == c.end {
		return len(c.blocks)
	}
	return int((needed - c.start) / blockSize)
}

func (c *channel) append(data []byte) {
	store := c.log.store
	for len(data) > 0 {
		filled := (c.end - c.start) % blockSize
		if filled == 0 {
			fresh, _ := spareBlocks.Get().(*block)
			c.blocks = append(c.blocks, fresh)
			store.used++
		}
		n := copy(c.blocks[len(c.blocks)-1][filled:], data)
		c.end += uint64(n)
		data = data[n:]
	}
	store.holding[c] = struct{}{}
	if size := c.end - c.start; size > store.perChannel {
		c.drop(min(c.spare(), int((size-store.perChannel)/blockSize)))
	}
}

func (c *channel) drop(blocks int) {
	for i, b := range c.blocks[:blocks] {
		spareBlocks.Put(b)
		c.blocks[i] = nil
	}
	c.blocks = c.blocks[blocks:]
	c.start = min(c.end, c.start+uint64(blocks)*blockSize)
	c.log.store.used -= blocks
	if len(c.blocks) == 0 {
		delete(c.log.store.holding, c)
	}
}

// appendTo adds the kept bytes from one offset to another to dst.
func (c *channel) appendTo(dst []byte, from, to uint64) []byte {
	for from < to {
		at := from - c.start
		part := c.blocks[at/blockSize][at%blockSize:]
		part = part[:min(uint64(len(part)), to-from)]
		dst = append(dst, part...)
		from += uint64(len(part))
	}
	return dst
}
