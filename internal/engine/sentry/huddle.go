package sentry

import (
	"sync"
	"sync/atomic"
)

const (
	// frequentCalls between two looks pay for moving the threads.
	frequentCalls = 16
	// huddleLooks is how soon the host may part two guests that have met on one processor.
	huddleLooks = 5
)

type threads interface {
	gather() bool
	spread()
}

// A huddle keeps a guest on one processor unless it needs more. Each system call
// and page fault passes from a stub to the kernel and back, and to wake another
// processor for that costs three times as much.
type huddle struct {
	threads threads
	spin    func(Spinning)
	// These count system calls since the last look.
	calls, agentCalls atomic.Int32

	mu   sync.Mutex
	need need
	// looksLeft is zero while the threads are spread.
	looksLeft int
	// stragglers may have been born on the one processor while the others left it.
	stragglers bool
	// holds counts the kernel's own long jobs, which get all the processors.
	holds int
}

// noteCall is for the thread that serves each system call.
func (h *huddle) noteCall(byAgent bool) {
	if byAgent {
		h.agentCalls.Add(1)
	}
	if h.calls.Add(1) != frequentCalls {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.looksLeft == 0 && h.spinning() == Sleep && h.holds == 0 && h.threads.gather() {
		h.looksLeft = huddleLooks
	}
}

// look is told how many tasks are running, apart from the agent's.
func (h *huddle) look(running int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.need.note(activity{running: running, calls: h.calls.Swap(0), relaying: h.agentCalls.Swap(0) >= frequentCalls})
	if h.spinning() != Sleep || h.looksLeft <= 1 {
		h.spread()
	} else {
		h.looksLeft--
	}
	h.spin(h.spinning())
}

// spinning is Sleep whenever the threads may be gathered, or they would spin for each other.
func (h *huddle) spinning() Spinning {
	if h.holds > 0 {
		return Sleep
	}
	return h.need.spinning()
}

// rest lets the host choose freely where the guest next wakes.
func (h *huddle) rest() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.need = need{}
	h.spin(Sleep)
	h.spread()
	h.stragglers = false
}

func (h *huddle) hold() (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holds++
	h.spin(Sleep)
	h.spread()
	return sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.holds--
		h.calls.Store(0)
	})
}

func (h *huddle) spread() {
	if gathered := h.looksLeft > 0; gathered || h.stragglers {
		h.threads.spread()
		h.looksLeft, h.stragglers = 0, gathered
	}
}
