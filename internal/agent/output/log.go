package output

import "sync"

// Channel is one of a process's two streams of output.
type Channel int

// The channels. A terminal has only the first.
const (
	Stdout Channel = iota
	Stderr
)

// Offsets has a position in each channel.
type Offsets [2]uint64

// Log is the output of one process.
type Log struct {
	store    *Store
	changed  sync.Cond
	channels [2]channel
	readers  map[*Reader]struct{}
	closed   bool
}

// NewLog returns an empty log.
func (s *Store) NewLog() *Log {
	l := &Log{store: s, readers: map[*Reader]struct{}{}}
	l.changed.L = &s.mu
	l.channels = [2]channel{{log: l, id: Stdout}, {log: l, id: Stderr}}
	return l
}

// Write adds data, once no reader is a window behind. A closed log discards it.
func (l *Log) Write(id Channel, data []byte) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for !l.closed && l.heldBack(id) {
		l.changed.Wait()
	}
	if l.closed || len(data) == 0 {
		return
	}
	l.channels[id].append(data)
	l.store.shrink()
	l.changed.Broadcast()
}

// heldBack reports whether a reader is a window behind, and puts such a reader
// on the clock if another is waiting.
func (l *Log) heldBack(id Channel) bool {
	var held bool
	for r := range l.readers {
		if !r.counts() || l.channels[id].end-r.next[id] < l.store.window {
			continue
		}
		held = true
		if r.patience == nil && l.hasWaitingReader() {
			r.startPatience()
		}
	}
	return held
}

func (l *Log) hasWaitingReader() bool {
	for r := range l.readers {
		if r.waiting {
			return true
		}
	}
	return false
}

// Close ends the output. Readers get what is left, then io.EOF.
func (l *Log) Close() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.closed = true
	l.changed.Broadcast()
}

// Release frees a closed log's bytes. It reports false, and does nothing, while
// the log has readers.
func (l *Log) Release() bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if len(l.readers) > 0 {
		return false
	}
	for id := range l.channels {
		l.channels[id].drop(len(l.channels[id].blocks))
	}
	return true
}

// Written says how much output there has been.
func (l *Log) Written() Offsets {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return Offsets{l.channels[Stdout].end, l.channels[Stderr].end}
}
