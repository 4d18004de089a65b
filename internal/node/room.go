package node

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
)

const (
	// guestOverhead is the memory that a guest is taken to need as it starts.
	guestOverhead = 32 << 20
	// pressureInterval is how often free memory is looked at.
	pressureInterval = 250 * time.Millisecond
	// smallLoad is in before it is worth a look.
	smallLoad = 32 << 20
	// loadingInterval is how often a guest that is loading its pages is looked at.
	loadingInterval = 20 * time.Millisecond
	// loadingStall ends the wait for the rest, which were zeros or have been freed.
	loadingStall = 3 * time.Second
	// pauseRetry is how long a pause that the node asked for is waited for.
	pauseRetry = 30 * time.Second
)

// room is an amount of each thing that guests are admitted by.
type room struct{ memory, disk int64 }

// A promise is how much of one thing guests are about to take.
type promise struct {
	// starting is for guests that are being launched, and loading for those that have started.
	starting, loading atomic.Int64
}

func (p *promise) total() int64 { return p.starting.Load() + p.loading.Load() }

// admit makes sure that there is room for a guest. Until done is called, that
// counts as taken, so that a burst of starts cannot overfill the host.
func (n *Node) admit(from origin) (done func(), err error) {
	n.admitting.Lock()
	defer n.admitting.Unlock()
	need := from.need()
	count := func(times int64) {
		n.memory.starting.Add(times * need.memory)
		n.disk.starting.Add(times * need.disk)
	}
	count(1)
	if err := n.makeRoom(); err != nil {
		count(-1)
		return nil, err
	}
	return func() { count(-1) }, nil
}

// holdWhileLoading goes on counting what a restored guest has yet to take. It
// answers long before its pages are in, so a fork would overfill the host.
func (n *Node) holdWhileLoading(g *guest, from origin) {
	need := from.need()
	n.holdUntilTaken(g, &n.memory, need.memory-guestOverhead, func() int64 { return g.Usage().MemoryBytes })
	n.holdUntilTaken(g, &n.disk, need.disk, func() int64 { return g.Usage().DiskBytes })
}

func (n *Node) holdUntilTaken(g *guest, p *promise, need int64, taken func() int64) {
	if need < smallLoad {
		return
	}
	held := max(0, need-taken())
	p.loading.Add(held)
	n.work.Go(func() {
		defer func() { p.loading.Add(-held) }()
		for grew := time.Now(); held > smallLoad && time.Since(grew) < loadingStall; {
			select {
			case <-time.After(loadingInterval):
			case <-g.Done():
				return
			case <-n.alive.Done():
				return
			}
			if now := max(0, need-taken()); now < held {
				p.loading.Add(now - held)
				held, grew = now, time.Now()
			}
		}
	})
}

// need is about what a guest takes as it starts. It makes its own copy of a state's files.
func (from origin) need() room {
	need := room{memory: guestOverhead}
	if from.memory {
		need.memory += from.state.MemoryBytes
	}
	if from.state != nil {
		need.disk = cmp.Or(from.state.DiskBytes, max(0, from.state.Size()-from.state.MemoryBytes))
	}
	return need
}

// makeRoom gives up the pools before it refuses.
func (n *Node) makeRoom() error {
	err := n.checkRoom(room{})
	if err != nil && n.emptyPools() {
		// The host takes a moment to get a killed guest's memory back.
		time.Sleep(pressureInterval)
		err = n.checkRoom(room{})
	}
	return err
}

// checkRoom refuses if the host is into its reserves, or has less than spare beyond them.
func (n *Node) checkRoom(spare room) error {
	free, starting := n.engine.FreeMemory(), n.memory.total()
	if free-starting < n.config.MemoryReserve+spare.memory {
		return failure(connect.CodeResourceExhausted,
			"the host has too little memory: %d MiB is free, sandboxes that are starting need %d MiB, and the reserve is %d MiB",
			free>>20, starting>>20, n.config.MemoryReserve>>20)
	}
	free, err := n.engine.FreeDisk()
	if starting = n.disk.total(); err == nil && free-starting < n.config.DiskReserve+spare.disk {
		return failure(connect.CodeResourceExhausted,
			"the host has too little disk: %d MiB is free, sandboxes that are starting need %d MiB, and the reserve is %d MiB",
			free>>20, starting>>20, n.config.DiskReserve>>20)
	}
	return err
}

// IsNoRoom reports whether a call failed because the host is full.
func IsNoRoom(err error) bool { return connect.CodeOf(coded(err)) == connect.CodeResourceExhausted }

// relievePressure acts when half of the memory reserve is gone: it gives up the
// pools, and then asks for one sandbox at a time to be paused.
func (n *Node) relievePressure() {
	var asked *run
	var askedAt time.Time
	n.every(pressureInterval, func() {
		if asked != nil {
			// On a busy host its memory comes back long after its pause.
			if !asked.guest.destroyed.Load() && time.Since(askedAt) < pauseRetry {
				return
			}
			asked.wantsPause.Store(false)
			asked.passedOver = true
			asked = nil
		}
		if n.engine.FreeMemory() >= n.config.MemoryReserve/2 || n.emptyPools() {
			return
		}
		if asked, askedAt = n.largestRun(), time.Now(); asked != nil {
			slog.Warn("the host is short of memory, so a sandbox is to be paused", "sandbox", asked.id)
			n.journal.add(asked.id, "warn", "The host is short of memory, and this sandbox uses the most")
			asked.wantsPause.Store(true)
			n.announce()
		}
	})
}

// largestRun picks the run whose pause would free the most. One that could not
// be paused before sits out a round.
func (n *Node) largestRun() (largest *run) {
	var most int64
	for _, r := range n.allRuns() {
		if r.passedOver || !r.up() {
			r.passedOver = false
		} else if size := r.guest.Usage().MemoryBytes; size > most {
			largest, most = r, size
		}
	}
	return largest
}
