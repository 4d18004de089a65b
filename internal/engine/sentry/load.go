package sentry

import (
	"math"
	"time"
)

const (
	// loadMemory is how fast the past fades. A guest turns busy after 400 ms
	// without rest, and quiet after 175 ms of it.
	loadMemory = 250 * time.Millisecond
	busyAbove  = 0.8
	quietBelow = 0.5
)

// load is the part of the recent past in which a guest wanted a processor. What
// it got would not do: on a crowded host a busy guest gets less than a quiet one.
type load struct {
	at   time.Time
	part float64
	busy bool
}

// note takes it that the guest has been running, or not, since the last call.
func (l *load) note(now time.Time, running bool) (busy bool) {
	kept := math.Exp(-float64(now.Sub(l.at)) / float64(loadMemory))
	if l.at, l.part = now, l.part*kept; running {
		l.part += 1 - kept
	}
	l.busy = l.part > busyAbove || l.busy && l.part > quietBelow
	return l.busy
}
