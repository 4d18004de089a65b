package webhook

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
	"hutch/test/postgres"
)

var testSecret = secretPrefix + strings.Repeat("a", 32)

func TestMain(m *testing.M) {
	defer postgres.Stop()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onBoth(t *testing.T, test func(t *testing.T, s *store.Store)) {
	t.Parallel()
	for name, url := range map[string]string{"sqlite": "", "postgres": postgres.NewDatabase(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, err := store.Open(t.Context(), t.TempDir(), url)
			must(t, err)
			t.Cleanup(func() { must(t, s.Close()) })
			test(t, s)
		})
	}
}

func enqueue(id string, version int) store.Step {
	return Enqueue(sandbox.Event{Type: sandbox.EventPaused, At: time.Now(), Sandbox: &sandbox.Sandbox{ID: id, Version: int64(version)}})
}

func TestSeveralSendersDeliverEachEventOnceAndInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, s *store.Store) {
		const sandboxes = 100
		want := []int64{1, 2, 3}
		steps := []store.Step{enqueue("refused", 1), enqueue("refused", 2)}
		for i := range sandboxes * len(want) {
			steps = append(steps, enqueue(fmt.Sprint(i/len(want)), i%len(want)+1))
		}
		must(t, s.Apply(t.Context(), steps...))

		var mu sync.Mutex
		got, failedOnce := map[string][]int64{}, map[string]bool{}
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var m message
			if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
				t.Errorf("%s %s: %v", r.Method, r.URL, err)
			}
			mu.Lock()
			defer mu.Unlock()
			switch id := m.Data.SandboxID; {
			case id == "refused" && m.Data.Sequence == 1:
				http.Redirect(w, r, "/elsewhere", http.StatusFound)
			case strings.HasSuffix(id, "7") && m.Data.Sequence == 2 && !failedOnce[id]:
				failedOnce[id] = true
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				got[id] = append(got[id], m.Data.Sequence)
			}
		}))
		defer receiver.Close()
		for range 3 {
			sender, err := Start(t.Context(), Config{Store: s, URL: receiver.URL, Secret: testSecret})
			must(t, err)
			defer sender.Close()
		}
		for left, began := len(steps), time.Now(); left > 2 && time.Since(began) < 2*time.Minute; time.Sleep(50 * time.Millisecond) {
			var err error
			left, err = s.CountEvents(t.Context())
			must(t, err)
		}

		mu.Lock()
		defer mu.Unlock()
		for id, sequence := range got {
			if !slices.Equal(sequence, want) {
				t.Errorf("sandbox %s has the events %v", id, sequence)
			}
		}
		if len(got) != sandboxes {
			t.Errorf("%d sandboxes have events, want %d", len(got), sandboxes)
		}
	})
}

func TestQueueIsLeasedAndBounded(t *testing.T) {
	onBoth(t, func(t *testing.T, s *store.Store) {
		for _, id := range []string{"a", "b", "c", "d"} {
			must(t, s.Apply(t.Context(), enqueue(id, 1)))
		}
		wantClaim := func(lease time.Duration, want string) {
			t.Helper()
			events, err := s.ClaimEvents(t.Context(), batchSize, lease)
			must(t, err)
			got := ""
			for _, e := range events {
				got += fmt.Sprint(e.SandboxID, e.Attempts)
			}
			if got != want {
				t.Errorf("claimed %q, want %q", got, want)
			}
		}
		wantTrim := func(before time.Time, keep int, want int64) {
			t.Helper()
			if dropped, err := s.TrimEvents(t.Context(), before, keep); err != nil || dropped != want {
				t.Errorf("dropped %d (%v), want %d", dropped, err, want)
			}
		}
		wantTrim(time.Now().Add(-time.Hour), 4, 0)
		wantClaim(0, "a1b1c1d1")
		wantTrim(time.Now().Add(-time.Hour), 2, 2)
		wantClaim(time.Hour, "c2d2")
		wantClaim(time.Hour, "")
		wantTrim(time.Now(), 4, 2)
	})
}

func TestBadSettingsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, config := range []Config{
		{URL: "ftp://127.0.0.1/hunter2", Secret: testSecret},
		{URL: "http://127.0.0.1/%hunter2", Secret: testSecret},
		{URL: "http://127.0.0.1", Secret: "hunter2"},
		{URL: "http://127.0.0.1", Secret: secretPrefix + "hunter2="},
	} {
		if _, err := Start(t.Context(), config); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v", config, err)
		}
	}
}
