package gvisor

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/sentry/kernel"

	"hutch/internal/engine/sentry"
)

// ballast spares a small heap a collection for every few megabytes. It is never
// touched, so it takes no memory.
var ballast []byte

// collector says when Go collects the kernel's garbage.
type collector struct {
	// limit is the one that holds in the usual way of collecting.
	limit int64

	mu sync.Mutex
	// postponements counts them, so that the end of one leaves a later one in force.
	postponements int
	postponed     bool
}

// tendHeap follows a start, which makes little garbage and is quicker without
// collections. It gives garbage back to the host whenever a guest that made some
// comes to rest, and does not return.
func tendHeap(k *kernel.Kernel) {
	const rest, littleGarbage = time.Second, 512 << 10
	ballast = make([]byte, 16<<20)
	c := &collector{limit: debug.SetMemoryLimit(-1)}
	c.postpone(true)
	var atTrim int64
	for {
		k.WaitForIdle(rest)
		// A collection costs as much as the live heap is large.
		allocated := sentry.Metric("/gc/heap/allocs:bytes")
		trim := allocated-atTrim > littleGarbage+max(0, sentry.Metric("/gc/heap/live:bytes")-int64(len(ballast)))/8
		if trim {
			// A pooled buffer goes only with the second collection.
			runtime.GC()
			debug.FreeOSMemory()
			atTrim = allocated
		}
		c.postpone(trim)
		k.WaitForTaskActivity(nil)
	}
}

// postpone lets only the growth of the heap bring the next collection. Go would also
// make one every two minutes, which is half of all that an idle guest costs.
// A postponement that is in force stays as it is, unless afresh is set.
func (c *collector) postpone(afresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.postponed && !afresh {
		return
	}
	held := sentry.Metric("/memory/classes/total:bytes") - sentry.Metric("/memory/classes/heap/released:bytes")
	debug.SetMemoryLimit(min(c.limit, held+max(sentry.Metric("/gc/heap/live:bytes"), int64(len(ballast)))))
	debug.SetGCPercent(-1)
	c.postponements, c.postponed = c.postponements+1, true
	// The next collection frees this. One under 16 bytes might share its room with others.
	runtime.AddCleanup(new([32]byte), c.resume, c.postponements)
}

func (c *collector) resume(postponement int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.postponements == postponement {
		c.postponed = false
		debug.SetGCPercent(100)
		debug.SetMemoryLimit(c.limit)
	}
}
