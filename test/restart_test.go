package test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"hutch/test/harness"
	"hutch/test/postgres"
)

// stateOf is "running", "paused" or "gone".
func stateOf(t *testing.T, box *harness.Sandbox) string {
	t.Helper()
	reply := box.Server.API(t, "GET", "/sandboxes/"+box.ID, nil)
	if reply.Status == http.StatusNotFound {
		return "gone"
	}
	var info struct{ State string }
	reply.Want(http.StatusOK).JSON(&info)
	return info.State
}

func wantState(t *testing.T, box *harness.Sandbox, want string) {
	t.Helper()
	if got := stateOf(t, box); got != want {
		t.Fatalf("the sandbox is %s, want %s", got, want)
	}
}

// startWork leaves a process and a file in the sandbox, and returns a check that both are still there.
func startWork(t *testing.T, box *harness.Sandbox) (check func()) {
	t.Helper()
	want := box.Run(t, "sleep 10000 &>/dev/null & echo $!; echo $RANDOM | tee work")
	return func() {
		t.Helper()
		if got := box.Run(t, "pgrep sleep; cat work"); got != want {
			t.Fatalf("the sandbox's work is %q, want %q", got, want)
		}
	}
}

func TestCtrlCSavesSandboxesForTheNextStart(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) string{
		"sqlite":   func(testing.TB) string { return "" },
		"postgres": postgres.NewDatabase,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.Start(t, harness.Options{Args: []string{"--pool-size=1", "--database-url", database(t)}})
			create := func() harness.Response {
				body := harness.Object{"templateID": "base", "timeout": 600, "metadata": harness.Object{"kind": "kept"}}
				return s.API(t, "POST", "/v2/sandboxes", body, "Idempotency-Key", "once").Want(http.StatusCreated)
			}
			created, running := create(), &harness.Sandbox{Server: s}
			created.JSON(running)
			paused, expiring, pausing := s.Create(t, nil), s.Create(t, nil), s.Create(t, harness.Object{"autoPause": true})
			checks := []func(){startWork(t, running), startWork(t, paused), startWork(t, pausing)}
			var snapshot struct{ SnapshotID string }
			s.API(t, "POST", "/sandboxes/"+running.ID+"/snapshots", nil).Want(http.StatusCreated).JSON(&snapshot)
			s.API(t, "POST", "/sandboxes/"+paused.ID+"/pause", nil).Want(http.StatusNoContent)
			list := func() []byte {
				return s.API(t, "GET", "/v2/sandboxes?metadata=kind%3Dkept", nil).Want(http.StatusOK).Body
			}
			listed, key := list(), s.Key
			wantWithin(t, string(listed), running.ID)
			for _, box := range []*harness.Sandbox{expiring, pausing} {
				s.API(t, "POST", "/sandboxes/"+box.ID+"/timeout", `{"timeout":2}`).Want(http.StatusNoContent)
			}
			deadline := time.Now().Add(2 * time.Second)

			s.Interrupt(t)
			if err := s.Leftovers(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Until(deadline))
			s.Start(t)

			if s.Key != key || !bytes.Equal(list(), listed) || !bytes.Equal(create().Body, created.Body) {
				t.Errorf("the key, the list or the repeated create changed: the list was %s and is %s", listed, list())
			}
			wantState(t, running, "running")
			wantState(t, expiring, "gone")
			for _, box := range []*harness.Sandbox{paused, pausing} {
				wantState(t, box, "paused")
				s.API(t, "POST", "/v2/sandboxes/"+box.ID+"/connect", nil).Want(http.StatusCreated)
			}
			for _, check := range checks {
				check()
			}
			copied := s.Create(t, harness.Object{"templateID": snapshot.SnapshotID})
			wantWithin(t, copied.Run(t, "cat work"), running.Run(t, "cat work"))
		})
	}
}

func TestKeepRunningLeavesSandboxesUp(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--keep-running", "--pool-size=0"}})
	box := s.Create(t, nil)
	check := startWork(t, box)

	s.Interrupt(t)
	kept := s.Processes()
	s.Args = []string{"--pool-size=0"}
	s.Start(t)
	check()
	if now := s.Processes(); !slices.ContainsFunc(kept, func(pid int) bool { return slices.Contains(now, pid) }) {
		t.Errorf("none of the processes %v is among %v", kept, now)
	}

	s.API(t, "POST", "/sandboxes/"+box.ID+"/pause", nil).Want(http.StatusNoContent)
	harness.Eventually(t, func() error {
		if now := s.Processes(); len(now) != 1 {
			return fmt.Errorf("with its one sandbox paused, the server has the processes %v", now)
		}
		return nil
	})
}

// Freeing memory or disk means deleting sandboxes, which needs a server.
func TestServerStartsOnAFullHost(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	kept, unwanted := s.Create(t, nil), s.Create(t, nil)
	check := startWork(t, kept)
	s.Stop(t)

	s.Env = []string{"HUTCH_DISK_RESERVE_MIB=4000000000"}
	s.Launch(t)
	harness.Eventually(t, func() error {
		if !strings.Contains(s.Log(), "until there is room") {
			return errors.New("the log does not say that room is short")
		}
		return nil
	})
	s.API(t, "GET", "/health", nil).WantError(http.StatusServiceUnavailable, "not ready")
	s.API(t, "POST", "/v2/sandboxes", `{"templateID":"base"}`).WantError(http.StatusServiceUnavailable, "too little disk")
	s.API(t, "DELETE", "/sandboxes/"+unwanted.ID, nil).Want(http.StatusNoContent)
	s.Stop(t)

	s.Env = nil
	s.Start(t)
	check()
	wantState(t, unwanted, "gone")
}
