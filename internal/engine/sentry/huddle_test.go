package sentry

import (
	"math/rand/v2"
	"testing"
)

// fakeHost is what a huddle has last asked for.
type fakeHost struct {
	gathered bool
	spinning Spinning
}

func (f *fakeHost) gather() bool { f.gathered = true; return true }
func (f *fakeHost) spread()      { f.gathered = false }

func newFakeHuddle() (*huddle, *fakeHost) {
	host := &fakeHost{}
	return &huddle{threads: host, spin: func(how Spinning) { host.spinning = how }}, host
}

func call(h *huddle, count int, byAgent bool) {
	for range count {
		h.noteCall(byAgent)
	}
}

func TestHuddleNeverHoldsBackAGuest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	h, host := newFakeHuddle()
	var holds []func()
	var gatheredLooks, parallelLooks, gatherings int
	for range 50_000 {
		switch random.IntN(20) {
		case 0:
			holds = append(holds, h.hold())
		case 1, 2, 3:
			for _, release := range holds {
				release()
				release()
			}
			holds = nil
		case 4:
			h.rest()
			if gatheredLooks, parallelLooks = 0, 0; host.gathered || host.spinning != Sleep {
				t.Fatalf("at rest: %+v", host)
			}
		case 5, 6, 7, 8, 9, 10:
			call(h, random.IntN(1<<random.IntN(11)), random.IntN(4) == 0)
		default:
			running := random.IntN(2) + random.IntN(3)/2
			if parallelLooks++; running < 2 {
				parallelLooks = 0
			}
			h.look(running)
			if gatheredLooks++; !host.gathered {
				gatheredLooks = 0
			}
		}
		if !host.gathered {
			gatheredLooks = 0
		} else if gatherings++; host.spinning != Sleep || len(holds) > 0 || parallelLooks >= 2 || gatheredLooks >= huddleLooks {
			t.Fatalf("gathered with spinning %v and %d holds, after %d looks, %d of them parallel", host.spinning, len(holds), gatheredLooks, parallelLooks)
		}
	}
	if gatherings < 1000 {
		t.Fatalf("gathered only %d times", gatherings)
	}
}

func TestAStormSpinsOnlyWhereThatIsQuicker(t *testing.T) {
	for _, c := range []struct {
		name                string
		whileSpinning, more int
		least, most         int
	}{
		{name: "spare processors", whileSpinning: 3000, least: 99, most: 100},
		{name: "none to spare", whileSpinning: 300, least: 1, most: 10},
		{name: "the agent relays", whileSpinning: 3000, more: frequentCalls},
	} {
		h, host := newFakeHuddle()
		spun := 0
		for range 100 {
			calls := 1200
			if host.spinning == Spin {
				calls, spun = c.whileSpinning, spun+1
			}
			call(h, calls, false)
			call(h, c.more, true)
			h.look(1)
		}
		if spun < c.least || spun > c.most {
			t.Errorf("%s: it spun for %d looks of 100", c.name, spun)
		}
	}
}
