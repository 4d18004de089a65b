package sentry

import (
	"math/rand/v2"
	"testing"
)

const testLimit = 1 << 30

func TestTrendKillsOnlyOverTheLimitAndNotFalling(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var trend usageTrend
	var previous, used int64
	kills := 0
	for range 100_000 {
		previous, used = used, min(2*testLimit, max(0, used+random.Int64N(testLimit/4)-testLimit/8))
		if !trend.calls(used, testLimit, random.IntN(2) == 0) {
			continue
		}
		if kills++; used <= testLimit || previous <= testLimit || used < previous {
			t.Fatalf("a kill at %d after %d", used, previous)
		}
	}
	if kills == 0 {
		t.Fatal("no kill")
	}
}

func TestTrendWaitsForItsVictim(t *testing.T) {
	looksUntilKill := func(trend *usageTrend, used int64, dying bool) int {
		for looks := 1; looks < 1000; looks++ {
			if trend.calls(used, testLimit, dying) {
				return looks
			}
		}
		return -1
	}
	var trend usageTrend
	for _, step := range []struct {
		name  string
		used  int64
		dying bool
		want  int
	}{
		{"first kill", testLimit + 1, false, steadyLooks},
		{"the victim still holds its memory", testLimit + 1, true, -1},
		{"the kill did not help", testLimit + 1, false, reliefLooks + steadyLooks},
		{"another process grows", testLimit + 1 + regrowth, true, steadyLooks},
	} {
		if got := looksUntilKill(&trend, step.used, step.dying); got != step.want {
			t.Errorf("%s: %d looks, want %d", step.name, got, step.want)
		}
	}
}
