// Package gvisor is the inside of hutch-engine. It does what runsc does in five
// processes, in one: it confines itself, becomes gVisor's kernel, and carries out
// the server's orders. Only that command imports it.
package gvisor

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/runsc/starttime"

	"hutch/internal/engine/order"
)

// Main runs a guest, and does not return.
func Main() {
	debug.SetGCPercent(-1) // Until tendHeap.
	log.SetTarget(&log.Writer{Next: io.Discard})
	log.SetLevel(log.Warning)
	// Each of these would otherwise look for a file later, which the filter forbids.
	time.Local = time.UTC
	starttime.Get()
	cpuid.Initialize()
	debug.SetTraceback("system")
	if err := checkArchitecture(); err != nil {
		die(err)
	}
	orders, err := listen()
	if err != nil {
		die(fmt.Errorf("hutch-engine is for hutch serve to start: %w", err))
	}
	g := guest{memory: packed{mapPart: memoryMapPart}, disk: packed{mapPart: diskMapPart}}
	verbs := map[string]func(*request) error{order.Start: g.start}
	for {
		r, err := orders.next()
		if err != nil {
			die(err)
		}
		if do := verbs[r.Verb]; do != nil {
			err = do(r)
		} else {
			err = fmt.Errorf("this build of the engine cannot %q now", r.Verb)
		}
		if r.finish(err); r.Verb == order.Start {
			if err != nil {
				die(err)
			}
			verbs = map[string]func(*request) error{order.Save: g.save, order.Thaw: g.thaw, order.Export: g.export, order.Connect: g.connect}
		}
	}
}

func die(err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}
