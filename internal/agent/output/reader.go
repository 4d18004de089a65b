package output

import (
	"errors"
	"fmt"
	"io"
	"time"
)

var (
	// ErrPastEnd means that an offset lies beyond what was written.
	ErrPastEnd = errors.New("the offset lies past the end of the output")
	// ErrDetached is what a closed reader gives.
	ErrDetached = errors.New("the reader was detached")
)

// LossError means that a reader's next bytes are no longer kept.
type LossError struct {
	Bytes uint64
}

func (e *LossError) Error() string {
	return fmt.Sprintf("%d bytes of output left the buffer before they were read; the process was not stopped", e.Bytes)
}

// Chunk is a piece of one channel.
type Chunk struct {
	Channel Channel
	Offset  uint64
	Data    []byte
}

// Reader takes a log's bytes in order. Close may be called from any goroutine.
type Reader struct {
	// From is where the reader began.
	From Offsets

	log  *Log
	next Offsets
	// taken is the latest chunk.
	taken   Chunk
	waiting bool
	// patience runs while the reader keeps another waiting.
	patience *time.Timer
	// overtaken is set from when that runs out until the reader takes something.
	overtaken bool
}

// Attach adds a reader at from or, if that is nil, at the oldest kept bytes that
// no reader has been sent.
func (l *Log) Attach(from *Offsets) (*Reader, error) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	r := &Reader{log: l, taken: Chunk{Channel: Stderr}}
	for id := range l.channels {
		c := &l.channels[id]
		r.From[id] = max(c.start, c.sent)
		if from != nil {
			r.From[id] = from[id]
		}
		if r.From[id] > c.end {
			return nil, ErrPastEnd
		}
	}
	r.next = r.From
	l.readers[r] = struct{}{}
	return r, nil
}

// Next waits for a chunk, and takes it that the previous one has been sent. The
// chunk's data is valid until the following call. After the last it gives io.EOF.
func (r *Reader) Next() (Chunk, error) {
	l := r.log
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if size := uint64(len(r.taken.Data)); size > 0 {
		c := &l.channels[r.taken.Channel]
		c.sent = max(c.sent, r.taken.Offset+size)
	}
	for {
		if _, attached := l.readers[r]; !attached {
			return Chunk{}, ErrDetached
		}
		if lost := r.lost(); lost > 0 {
			return Chunk{}, &LossError{lost}
		}
		r.stopPatience()
		r.overtaken = false
		if r.take() {
			r.waiting = false
			l.changed.Broadcast()
			return r.taken, nil
		}
		if l.closed {
			return Chunk{}, io.EOF
		}
		if !r.waiting {
			r.waiting = true
			l.changed.Broadcast()
		}
		l.changed.Wait()
	}
}

// take lets the channels take turns, so that a flood on one hides nothing on
// the other.
func (r *Reader) take() bool {
	for _, id := range []Channel{1 - r.taken.Channel, r.taken.Channel} {
		c, from := &r.log.channels[id], r.next[id]
		if from < c.end {
			r.next[id] = min(c.end, from+MaxChunk)
			r.taken = Chunk{id, from, c.appendTo(r.taken.Data[:0], from, r.next[id])}
			return true
		}
	}
	return false
}

// Close detaches the reader. It may be repeated.
func (r *Reader) Close() {
	r.log.store.mu.Lock()
	defer r.log.store.mu.Unlock()
	r.stopPatience()
	delete(r.log.readers, r)
	r.log.changed.Broadcast()
}

func (r *Reader) lost() uint64 {
	var lost uint64
	for id, next := range r.next {
		lost += max(r.log.channels[id].start, next) - next
	}
	return lost
}

// counts reports whether the reader holds writers back.
func (r *Reader) counts() bool {
	return !r.overtaken && r.lost() == 0
}

func (r *Reader) startPatience() {
	var timer *time.Timer
	timer = time.AfterFunc(r.log.store.patience, func() {
		r.log.store.mu.Lock()
		defer r.log.store.mu.Unlock()
		if r.patience == timer {
			r.patience = nil
			r.overtaken = r.log.hasWaitingReader()
			r.log.changed.Broadcast()
		}
	})
	r.patience = timer
}

func (r *Reader) stopPatience() {
	if r.patience != nil {
		r.patience.Stop()
		r.patience = nil
	}
}
