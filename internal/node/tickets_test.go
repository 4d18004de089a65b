package node

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"hutch/internal/gen/nodev1"
)

func TestALateStartIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// It is leaving, so that a start that gets past all else needs no guest.
		open := func() *Node {
			time.Sleep(time.Second)
			n := &Node{alive: t.Context(), opened: time.Now(), runs: map[string]*run{}, stopped: map[string]int64{}}
			n.leaving.Store(true)
			return n
		}
		former, n := open().ticket(), open()
		want := func(number int64, ticket *nodev1.Ticket, want error) {
			t.Helper()
			_, err := n.Start(t.Context(), &nodev1.StartRequest{Run: &nodev1.Run{SandboxId: "a", Number: number}, Ticket: ticket})
			if !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
		ticket := n.ticket()
		want(1, former, errLate)
		want(1, ticket, errLeaving)
		want(1, ticket, errStopped)

		full := newRun("a", 2)
		full.err = errLeaving
		n.settleStart(full)
		n.forgetStops("a")
		time.Sleep(ticketLife - time.Millisecond)
		want(2, ticket, errStopped)
		time.Sleep(time.Millisecond)
		synctest.Wait()
		want(2, ticket, errLate)
		want(2, n.ticket(), errLeaving)
		want(3, nil, errLeaving)
	})
}
