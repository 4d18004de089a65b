package test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"hutch/test/harness"
	"hutch/test/soak"
)

func TestRandomLivesWithCrashes(t *testing.T) {
	t.Parallel()
	soakOneMachine(t, soak.Config{Seed: 1, Users: 2, Transitions: 30, Disruptions: 3, Calm: time.Second})
}

// soakOneMachine disrupts with kill -9.
func soakOneMachine(t *testing.T, config soak.Config) {
	const poolSize = 1
	s := harness.Start(t, harness.Options{Args: []string{fmt.Sprint("--pool-size=", poolSize)}})
	config.URLs, config.Key, config.HTTP = []string{s.URL}, s.Key, s.HTTP
	config.Disrupt = func(*rand.Rand) {
		s.Kill(t)
		s.Start(t)
	}
	soak.Run(t, config)
	wantNothingStored(t, s, poolSize)
}

// wantNothingStored waits for a server with no sandboxes or snapshots to hold nothing
// of any. The harness looks for processes, mounts, links and cgroups once it stops.
func wantNothingStored(t *testing.T, s *harness.Server, poolSize int) {
	t.Helper()
	harness.Eventually(t, func() error {
		// Beside its pool the node keeps as many blank guests.
		for dir, allowed := range map[string]int{"blobs/states": 0, "blobs/tmp": 0, "blobs/primed": 1, "logs": 0, "guests": 2 * poolSize} {
			entries, err := os.ReadDir(filepath.Join(s.DataDir, "node", dir))
			if err != nil {
				t.Fatal(err)
			}
			if len(entries) > allowed {
				return fmt.Errorf("%s holds %v", dir, entries)
			}
		}
		return nil
	})
}
