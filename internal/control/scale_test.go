//go:build soak

package control_test

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hutch/internal/control"
	"hutch/internal/sandbox"
	"hutch/test/postgres"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// repeat calls do count times from many callers, and gives the calls a second.
func repeat(b *testing.B, count, callers int, do func() error) float64 {
	var next atomic.Int64
	var group sync.WaitGroup
	began := time.Now()
	for range callers {
		group.Go(func() {
			for next.Add(1) <= int64(count) && !b.Failed() {
				if err := do(); err != nil {
					b.Error(err)
				}
			}
		})
	}
	group.Wait()
	return float64(count) / time.Since(began).Seconds()
}

// quickest is the least time of several, which the machine's other work disturbs least.
func quickest(times int, do func()) time.Duration {
	least := time.Hour
	for range times {
		began := time.Now()
		do()
		least = min(least, time.Since(began))
	}
	return least
}

func (in *instance) listPage(filter sandbox.Filter) func() {
	return func() {
		_, _, err := in.List(in.ctx, team, filter, sandbox.Page{Limit: 100})
		must(in.t, err)
	}
}

// BenchmarkCluster fills 200 simulated nodes with 100,000 sandboxes through PostgreSQL.
func BenchmarkCluster(b *testing.B) {
	const nodes, sandboxes, batches = 200, 100_000, 10
	s := newSite(b, postgres.NewDatabase(b))
	in := s.start()
	for i := range nodes {
		must(b, in.Join(in.ctx, s.addNode(fmt.Sprint("n", i)).id, "address"))
	}
	create := func() error {
		_, err := in.Create(in.ctx, team, "base", sandbox.Settings{Timeout: 24 * time.Hour})
		return err
	}
	for batch := range batches {
		cpu := cpuTime()
		rate := repeat(b, sandboxes/batches, 32, create)
		fmt.Printf("up to %6d sandboxes: %4.0f creates a second, each %v of this process's CPU\n",
			(batch+1)*sandboxes/batches, rate, (cpuTime()-cpu)*batches/sandboxes)
	}

	const watched = 20 * time.Second
	cpu := cpuTime()
	time.Sleep(watched)
	fmt.Printf("idle: %.0f%% of a core, the simulated nodes included\n", 100*(cpuTime()-cpu).Seconds()/watched.Seconds())
	fmt.Println("a page of the list:", quickest(20, in.listPage(sandbox.Filter{})))
	heap := heapBytes()
	fmt.Println("the start of a second instance:", quickest(1, func() { s.start() }))
	fmt.Printf("its memory: %d MiB\n", (heapBytes()-heap)>>20)
	fewest, most := sandboxes, 0
	s.with(func() {
		for _, n := range s.nodes {
			fewest, most = min(fewest, len(n.runs)), max(most, len(n.runs))
		}
	})
	fmt.Printf("sandboxes on a node: %d to %d\n", fewest, most)

	must(b, in.store.SetQuota(in.ctx, team, sandbox.Quota{Running: 2 * sandboxes}))
	fmt.Printf("with a quota on that one team: %.0f creates a second\n", repeat(b, 5000, 32, create))
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkPaused times start-up and lists on one machine, beside ever more paused sandboxes.
func BenchmarkPaused(b *testing.B) {
	s := newSite(b, "")
	s.alone = true
	s.addNode(control.LocalNode)
	in := s.start()
	for range 100 {
		in.create(func(s *sandbox.Settings) { s.Metadata = map[string]string{"kind": "running"} })
	}
	paused := 0
	for _, want := range []int{100, 10_000} {
		repeat(b, want-paused, 16, func() error {
			sb, err := in.Create(in.ctx, team, "base", sandbox.Settings{Timeout: time.Hour, Metadata: map[string]string{"kind": "paused"}})
			if err != nil {
				return err
			}
			return in.Pause(in.ctx, team, sb.ID, true)
		})
		paused = want
		start := time.Hour
		for range 10 {
			in.crash()
			start = min(start, quickest(1, func() { in = s.start() }))
		}
		fmt.Printf("%5d paused: start-up %v; a page of all %v, of the running %v, by rare metadata %v, by common metadata %v\n", paused, start,
			quickest(50, in.listPage(sandbox.Filter{})),
			quickest(50, in.listPage(sandbox.Filter{States: []sandbox.State{sandbox.StateRunning}})),
			quickest(50, in.listPage(sandbox.Filter{Metadata: map[string]string{"kind": "running"}})),
			quickest(50, in.listPage(sandbox.Filter{Metadata: map[string]string{"kind": "paused"}})))
	}
}
