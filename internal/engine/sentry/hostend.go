package sentry

import (
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fdnotifier"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
	"gvisor.dev/gvisor/pkg/waiter"
)

const hangUpEvents = waiter.EventErr | waiter.EventHUp

// hostEnd is the engine's end of a connection from the server: a non-blocking socket.
type hostEnd struct {
	fd                 int32
	events             waiter.Queue
	readable, writable waiter.Entry
	// abandoned is set before any byte is thrown away.
	abandoned atomic.Bool

	mu   sync.Mutex
	full bool
}

// discarded belongs to the one goroutine that tells of the host's events.
var discarded [64 << 10]byte

// newHostEnd takes over the descriptor, even if it fails. notify is not called during a save.
func newHostEnd(fd int, notify func(waiter.EventMask)) (*hostEnd, error) {
	h := &hostEnd{fd: int32(fd)}
	h.writable = waiter.NewFunctionEntry(waiter.WritableEvents, notify)
	h.readable = waiter.NewFunctionEntry(waiter.ReadableEvents|hangUpEvents, func(events waiter.EventMask) {
		if events&waiter.EventHUp != 0 {
			h.abandon()
		}
		notify(events)
	})
	h.events.EventRegister(&h.readable)
	if err := fdnotifier.AddFD(h.fd, &h.events); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return h, nil
}

// abandon empties a connection that the server has closed. What a stalled agent
// left unread would otherwise stay in the host's memory, on the server's account.
func (h *hostEnd) abandon() {
	h.abandoned.Store(true)
	for n := 1; n > 0; {
		n, _ = unix.Read(int(h.fd), discarded[:])
	}
}

func (h *hostEnd) close() {
	fdnotifier.RemoveFD(h.fd)
	_ = unix.Close(int(h.fd))
}

func (h *hostEnd) ReadToBlocks(to safemem.BlockSeq) (uint64, error) {
	socket := hostfd.GetReadWriterAt(h.fd, -1, 0)
	defer hostfd.PutReadWriterAt(socket)
	n, err := socket.ReadToBlocks(to)
	if h.abandoned.Load() {
		// Bytes before these may be gone.
		return 0, linuxerr.ECONNRESET
	}
	return n, blockedOr(err)
}

func (h *hostEnd) WriteFromBlocks(from safemem.BlockSeq) (uint64, error) {
	socket := hostfd.GetReadWriterAt(h.fd, -1, 0)
	defer hostfd.PutReadWriterAt(socket)
	n, err := socket.WriteFromBlocks(from)
	if err := h.noteFull(n < from.NumBytes()); err != nil {
		return n, err
	}
	return n, blockedOr(err)
}

func blockedOr(err error) error {
	if errors.Is(err, unix.EAGAIN) {
		return linuxerr.ErrWouldBlock
	}
	return err
}

// noteFull asks to hear of room only while there is none. The host tells of it after each of the server's reads.
func (h *hostEnd) noteFull(full bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if full == h.full {
		return nil
	}
	if h.full = full; full {
		h.events.EventRegister(&h.writable)
	} else {
		h.events.EventUnregister(&h.writable)
	}
	return fdnotifier.UpdateFD(h.fd)
}
