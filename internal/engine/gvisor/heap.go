package gvisor

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// ballast spares a small heap a collection for every few megabytes. It is never
// touched, so it takes no memory.
var ballast []byte

// startCollecting follows a start, which makes little garbage and is quicker without.
func startCollecting() {
	ballast = make([]byte, 16<<20)
	debug.SetGCPercent(100)
}

// trimWhenIdle gives garbage back to the host whenever a guest that made some comes to rest.
func trimWhenIdle(k *kernel.Kernel) {
	const rest, littleGarbage = time.Second, 512 << 10
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var atTrim uint64
	for {
		k.WaitForIdle(rest)
		metrics.Read(heap)
		// A collection costs as much as the live heap is large.
		allocated, live := heap[0].Value.Uint64(), heap[1].Value.Uint64()
		if allocated-atTrim > littleGarbage+(live-min(live, uint64(len(ballast))))/8 {
			// A pooled buffer goes only with the second collection.
			runtime.GC()
			debug.FreeOSMemory()
			atTrim = allocated
		}
		k.WaitForTaskActivity(nil)
	}
}
