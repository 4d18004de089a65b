package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	guestaccount "hutch/internal/agent/account"
	"hutch/internal/agent/files"
	"hutch/internal/gen/hutchv1"
)

const pollPath = "/filesystem.Filesystem/GetWatcherEvents"

func TestAPollWithNoRoomLosesNoEvent(t *testing.T) {
	const budget, made = 64 << 20, 1000
	agent := http.NewServeMux()
	files.Mount(agent, guestaccount.NewDirectory("/"))
	f := newFleet(t, Limits{MemoryBytes: budget}, map[string]http.HandlerFunc{"a": agent.ServeHTTP})
	memory := f.gateway.owners
	memory.patience, memory.leastWeight = 0, 0
	var reply struct {
		WatcherID string
		Events    []struct{ Name string }
	}
	call := func(path, body string, want int) {
		t.Helper()
		reply.Events = nil
		got := f.serve(f.request(t.Context(), "a", path, "application/json", body))
		if err := json.Unmarshal(got.Body.Bytes(), &reply); err != nil || got.Code != want {
			t.Fatalf("%s gave %d %.200s", path, got.Code, got.Body)
		}
	}
	dir := t.TempDir()
	call(hutchv1.FileServiceCreateWatcherProcedure, fmt.Sprintf(`{"user":"root","path":%q}`, dir), http.StatusOK)
	watcher := fmt.Sprintf(`{"watcherId":%q}`, reply.WatcherID)
	defer call(hutchv1.FileServiceRemoveWatcherProcedure, watcher, http.StatusOK)
	name := func(n int) string { return fmt.Sprintf("%0200d", n) }

	memory.pool.Take(budget - 1<<20)
	call(pollPath, watcher, http.StatusOK)
	for n := range made {
		if err := os.Mkdir(filepath.Join(dir, name(n)), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	call(pollPath, watcher, http.StatusTooManyRequests)
	call(hutchv1.FileServicePollWatcherProcedure, watcher, http.StatusTooManyRequests)

	// This leaves room for one message, but not for another beside what is gathered.
	memory.pool.Give(16 << 20)
	for seen := 0; seen < made; {
		if call(pollPath, watcher, http.StatusOK); len(reply.Events) == 0 {
			t.Fatalf("only %d events came", seen)
		}
		for _, event := range reply.Events {
			if event.Name != name(seen) {
				t.Fatalf("event %d is for %s", seen, strings.TrimLeft(event.Name, "0"))
			}
			seen++
		}
	}
}

func TestAnOlderAgentsLostEventsAreReported(t *testing.T) {
	batch := wire(&hutchv1.PollWatcherResponse{Events: []*hutchv1.FileEvent{{Name: strings.Repeat("a", 64<<10)}}})
	f := newFleet(t, Limits{MemoryBytes: 4 << 20}, map[string]http.HandlerFunc{"a": replying("application/proto", batch)})
	f.gateway.owners.patience = 0
	if reply := f.serve(f.request(t.Context(), "a", pollPath, "application/json", "{}")); !strings.Contains(reply.Body.String(), "data_loss") {
		t.Errorf("got %d %.200s", reply.Code, reply.Body)
	}
}
