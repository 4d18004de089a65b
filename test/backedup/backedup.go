// Package backedup gives a server one of everything that a backup must keep, and
// checks a server that was restored from it.
package backedup

import (
	"net/http"
	"strings"
	"testing"

	"hutch/test/harness"
)

// Work is what Fill made.
type Work struct {
	Running, Paused *harness.Sandbox

	volume   struct{ VolumeID, Token string }
	snapshot struct{ SnapshotID string }
	// reports has what report gave in each sandbox, by id.
	reports map[string]string
}

const (
	report = "pgrep -f '^sleep 10000'; cat *.work | sha256sum"
	// The writer counts in memory, and never rests, so the backup meets it in mid-write.
	writer = `sleep 10000 &>/dev/null & (for ((i = 1; ; i++)); do echo $i >>/data/count; sleep 0.05; done) &>/dev/null &`
)

// Fill leaves a running sandbox that writes to a volume, a snapshot of it, a paused
// sandbox and a secret.
func Fill(t *testing.T, s *harness.Server) *Work {
	t.Helper()
	w := &Work{}
	s.API(t, http.MethodPost, "/secrets", harness.Object{"name": "kept", "value": "hush"}).Want(http.StatusCreated)
	s.API(t, http.MethodPost, "/volumes", harness.Object{"name": "kept"}).Want(http.StatusCreated).JSON(&w.volume)
	w.Running = s.Create(t, harness.Object{"volumeMounts": []harness.Object{{"name": "kept", "path": "/data"}}})
	w.Paused = s.Create(t, harness.Object{"metadata": harness.Object{"kind": "kept"}})

	w.Running.Run(t, "head -c 20M /dev/urandom >large.work")
	s.API(t, http.MethodPost, "/sandboxes/"+w.Running.ID+"/snapshots", nil).Want(http.StatusCreated).JSON(&w.snapshot)
	w.Running.Run(t, "echo $RANDOM >late.work; echo unsynced >/data/note; "+writer)
	w.Paused.Run(t, "echo $RANDOM >small.work; sleep 10000 &>/dev/null &")
	w.reports = map[string]string{w.Running.ID: w.Running.Run(t, report), w.Paused.ID: w.Paused.Run(t, report)}
	s.API(t, http.MethodPost, "/sandboxes/"+w.Paused.ID+"/pause", nil).Want(http.StatusNoContent)
	return w
}

// CheckUndisturbed is for the first server, after a backup.
func (w *Work) CheckUndisturbed(t *testing.T) {
	t.Helper()
	w.checkReport(t, w.Running)
	w.Running.Run(t, "echo after >/data/note; sync /data/note; touch after")
}

func (w *Work) checkReport(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	if got, want := box.Run(t, report), w.reports[box.ID]; got != want {
		t.Errorf("sandbox %s has %q, want %q", box.ID, got, want)
	}
}

// CheckRestored uses the key and the tokens of the first server on another.
func (w *Work) CheckRestored(t *testing.T, s *harness.Server) {
	t.Helper()
	s = s.WithKey(w.Running.Server.Key)
	holds := func(path, want string, headers ...string) {
		t.Helper()
		if got := string(s.API(t, http.MethodGet, path, nil, headers...).Want(http.StatusOK).Body); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
	holds("/v2/sandboxes?state=paused", w.Running.ID)
	holds("/v2/sandboxes?metadata=kind%3Dkept", w.Paused.ID)
	holds("/secrets", "kept")
	holds("/volumecontent/"+w.volume.VolumeID+"/file?path=/note", "unsynced", "Authorization", "Bearer "+w.volume.Token)

	running, paused := *w.Running, *w.Paused
	for _, box := range []*harness.Sandbox{&running, &paused} {
		box.Server = s
		s.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600}).Want(http.StatusCreated)
		w.checkReport(t, box)
	}
	// The writer goes on. It may repeat numbers, since the volume is the newer, but skips none.
	running.Run(t, `test ! -e after && before=$(wc -l </data/count) &&
		timeout 60 bash -c "until ((\$(wc -l </data/count) > $before + 1)); do sleep 0.05; done" &&
		awk '$1 > last + 1 { exit 1 } { last = $1 }' /data/count`)

	fromSnapshot := s.Create(t, harness.Object{"templateID": w.snapshot.SnapshotID})
	if got, want := fromSnapshot.Run(t, "sha256sum *.work"), running.Run(t, "sha256sum large.work"); got != want {
		t.Errorf("the snapshot has %q, want %q", got, want)
	}
	for _, box := range []*harness.Sandbox{&running, &paused, fromSnapshot} {
		s.API(t, http.MethodDelete, "/sandboxes/"+box.ID, nil).Want(http.StatusNoContent)
	}
}
