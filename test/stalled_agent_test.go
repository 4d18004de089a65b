package test

import (
	"fmt"
	"net/http"
	"testing"

	"hutch/test/harness"
)

// stallAgent has root stop every thread of the sandbox's agent, as a debugger would.
func stallAgent(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	box.Run(t, `cat >stall.py <<'END'
import ctypes, http.server, os
ptrace, SEIZE, INTERRUPT, held = ctypes.CDLL(None).ptrace, 0x4206, 0x4207, set()
last = http.server.HTTPServer(("", 8000), http.server.SimpleHTTPRequestHandler)
first = http.server.HTTPServer(("", 8001), http.server.SimpleHTTPRequestHandler)
open("listening", "w").close()
first.handle_request()
while threads := set(os.listdir("/proc/1/task")) - held:
    for thread in threads:
        assert ptrace(SEIZE, int(thread), None, None) == ptrace(INTERRUPT, int(thread), None, None) == 0
    held |= threads
last.serve_forever()
END
mkfifo listening; sudo python3 stall.py >stall.log 2>&1 & cat listening; rm listening`)
	// The first port gives the word, now that the command has been answered. The second answers once it is done.
	// Both listen already, or a request could go by way of the agent and stall with it.
	for _, port := range []string{"8001", "8000"} {
		box.Envd(t, http.MethodGet, "/", nil, "E2b-Sandbox-Port", port).Want(http.StatusOK)
	}
}

func TestAStalledAgentBlocksNoPauseKillOrRepair(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	killed, paused := s.Create(t, nil), s.Create(t, nil)
	stallAgent(t, killed)
	stallAgent(t, paused)
	s.API(t, "DELETE", "/sandboxes/"+killed.ID, nil).Want(http.StatusNoContent)
	pauseBox(t, paused).Want(http.StatusNoContent)
	s.API(t, "POST", "/sandboxes/"+paused.ID+"/connect", harness.Object{"timeout": 600, "memory": false}).Want(http.StatusCreated)
	paused.Run(t, "test -e stall.py")
}

func TestAKillEndsAResumeWhoseAgentHasStalled(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	wantGuests := func(want int) {
		t.Helper()
		harness.Eventually(t, func() error {
			if got := len(s.Guests()); got != want {
				return fmt.Errorf("%d guests run, want %d", got, want)
			}
			return nil
		})
	}
	box := s.Create(t, nil)
	stallAgent(t, box)
	pauseBox(t, box).Want(http.StatusNoContent)
	wantGuests(0)
	resumed := make(chan harness.Response, 1)
	go func() {
		defer close(resumed)
		resumed <- s.API(t, "POST", "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600})
	}()
	wantGuests(1)
	s.API(t, "DELETE", "/sandboxes/"+box.ID, nil).Want(http.StatusNoContent)
	// Had it run its course, it would have been given up with 503.
	(<-resumed).Want(http.StatusNotFound)
	wantGuests(0)
}

// This waits out the node's patience, which is a minute.
func TestAStalledAgentFailsItsOwnStartAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=1"}})
	source := s.Create(t, nil)
	stallAgent(t, source)
	var snapshot struct{ SnapshotID string }
	s.API(t, "POST", "/sandboxes/"+source.ID+"/snapshots", nil).Want(http.StatusCreated).JSON(&snapshot)
	copied := make(chan harness.Response, 1)
	go func() {
		defer close(copied)
		copied <- s.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": snapshot.SnapshotID})
	}()
	wantGuests := func(want int) {
		t.Helper()
		harness.Eventually(t, func() error {
			if len(copied) > 0 {
				t.Fatal("nothing moved until the stalled start was given up")
			} else if got := len(s.Guests()); got != want {
				return fmt.Errorf("%d guests run, want %d", got, want)
			}
			return nil
		})
	}
	// The source, its copy, and one for each of two pools.
	wantGuests(4)
	s.Create(t, nil).Run(t, "true")
	wantGuests(5)
	(<-copied).WantError(http.StatusServiceUnavailable, "agent does not answer")
}
