package node

import (
	"log/slog"
	"time"

	"connectrpc.com/connect"
)

const (
	// guestOverhead is the memory that a guest is taken to need as it starts.
	guestOverhead = 32 << 20
	// pressureInterval is how often free memory is looked at.
	pressureInterval = 250 * time.Millisecond
	// loadingInterval is how often a guest that is loading its pages is looked at.
	loadingInterval = 20 * time.Millisecond
	// loadingStall ends the wait for the rest, which were zeros or have been freed.
	loadingStall = 3 * time.Second
	// pauseRetry is how long a pause that the node asked for is waited for.
	pauseRetry = 30 * time.Second
)

// admit makes sure that there is room for a guest. Until done is called, its
// memory counts as taken, so that a burst of starts cannot overfill the host.
func (n *Node) admit(from origin) (done func(), err error) {
	n.admitting.Lock()
	defer n.admitting.Unlock()
	need := from.need()
	n.starting.Add(need)
	done = func() { n.starting.Add(-need) }
	if err := n.makeRoom(); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// holdWhileLoading goes on counting the memory that a restored guest has yet to
// take. It answers long before its pages are in, so a fork would overfill the host.
func (n *Node) holdWhileLoading(g *guest, from origin) {
	if from.need() < 2*guestOverhead {
		return
	}
	missing := func() int64 { return max(0, from.state.MemoryBytes-g.Usage().MemoryBytes) }
	held := missing()
	n.loading.Add(held)
	n.work.Go(func() {
		defer func() { n.loading.Add(-held) }()
		for grew := time.Now(); held > guestOverhead && time.Since(grew) < loadingStall; {
			select {
			case <-time.After(loadingInterval):
			case <-g.Done():
				return
			case <-n.alive.Done():
				return
			}
			if now := missing(); now < held {
				n.loading.Add(now - held)
				held, grew = now, time.Now()
			}
		}
	})
}

// promised is the memory that guests are about to take.
func (n *Node) promised() int64 { return n.starting.Load() + n.loading.Load() }

// need is about the memory that a guest takes as it starts.
func (from origin) need() int64 {
	if from.memory {
		return guestOverhead + from.state.MemoryBytes
	}
	return guestOverhead
}

// makeRoom gives up the pools before it refuses.
func (n *Node) makeRoom() error {
	err := n.checkRoom(0)
	if err != nil && n.emptyPools() {
		// The host takes a moment to get a killed guest's memory back.
		time.Sleep(pressureInterval)
		err = n.checkRoom(0)
	}
	return err
}

// checkRoom refuses if the host is into its reserves, or has less than spare
// bytes of memory beyond them.
func (n *Node) checkRoom(spare int64) error {
	free, starting := n.engine.FreeMemory(), n.promised()
	if free-starting < n.config.MemoryReserve+spare {
		return failure(connect.CodeResourceExhausted,
			"the host has too little memory: %d MiB is free, sandboxes that are starting need %d MiB, and the reserve is %d MiB",
			free>>20, starting>>20, n.config.MemoryReserve>>20)
	}
	disk, err := n.engine.FreeDisk()
	if err == nil && disk < n.config.DiskReserve {
		return failure(connect.CodeResourceExhausted,
			"the host has too little disk: %d MiB is free, and the reserve is %d MiB", disk>>20, n.config.DiskReserve>>20)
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
		if asked != nil && asked.ended.Err() == nil && time.Since(askedAt) < pauseRetry {
			return
		}
		previous := asked
		if asked = nil; previous != nil {
			// Its memory is on its way back, or it could not be paused.
			previous.wantsPause.Store(false)
			previous.passedOver = true
			return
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
