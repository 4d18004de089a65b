//go:build soak

package test

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"hutch/test/soak"
)

// TestSoakLives runs for at least SOAK_TIME with the seed SOAK_SEED. For every half
// hour of that it makes at least 2,000 transitions and 100 kills.
func TestSoakLives(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_TIME"), "30m"))
	if err != nil {
		t.Fatal("SOAK_TIME:", err)
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), strconv.FormatUint(rand.Uint64(), 10)), 10, 64)
	if err != nil {
		t.Fatal("SOAK_SEED:", err)
	}
	halfHours := length.Minutes() / 30
	soakOneMachine(t, soak.Config{
		Seed: seed, Users: 3, Time: length, Transitions: int(2000 * halfHours), Disruptions: int(100 * halfHours), Calm: 5 * time.Second,
	})
}
