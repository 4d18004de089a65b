package sentry

import (
	"math/rand/v2"
	"testing"
	"time"
)

// Looks come late on a crowded host, so only the time that passes may count.
func TestLoadFollowsTheRecentPast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l load
	now := time.Unix(1e9, 0)
	l.note(now, false)
	var steady time.Duration
	last := false
	for range 100_000 {
		running := last != (random.IntN(10) == 0)
		gap := time.Duration(20+random.IntN(280)) * time.Millisecond
		if running != last {
			steady = 0
		}
		now, steady, last = now.Add(gap), steady+gap, running
		was := l.busy
		switch busy := l.note(now, running); {
		case busy != was && busy != running:
			t.Fatalf("busy became %v while running was %v", busy, running)
		case busy != running && steady > 410*time.Millisecond:
			t.Fatalf("busy is %v after %v in which running was %v", busy, steady, running)
		}
	}
}

func TestAGuestThatRestsHalfTheTimeStaysQuiet(t *testing.T) {
	var l load
	now := time.Unix(1e9, 0)
	for look := range 1000 {
		if now = now.Add(watchInterval); l.note(now, look/10%2 == 1) {
			t.Fatalf("busy at look %d", look)
		}
	}
}
