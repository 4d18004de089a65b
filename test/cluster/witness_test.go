package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hutch/test/harness"
)

// create makes a sandbox whose memory holds something that its files do not.
func (m *member) create(t *testing.T, fields harness.Object) *harness.Sandbox {
	t.Helper()
	box := m.Create(t, fields)
	box.Run(t, "echo "+box.ID+" > ~/file; REMEMBERED="+box.ID+" sleep 86400 >/dev/null 2>&1 & echo $! > ~/pid")
	return box
}

// via is the same sandbox through this control instance.
func (m *member) via(box *harness.Sandbox) *harness.Sandbox {
	view := *box
	view.Server = m.Server
	return &view
}

func (m *member) pause(t *testing.T, box *harness.Sandbox, headers ...string) harness.Response {
	t.Helper()
	return m.API(t, "POST", "/sandboxes/"+box.ID+"/pause", nil, headers...)
}

func (m *member) resume(t *testing.T, box *harness.Sandbox) harness.Response {
	t.Helper()
	return m.API(t, "POST", "/v2/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 3600})
}

// wantMemory checks for the file and the process that create left in a sandbox.
func wantMemory(t *testing.T, box *harness.Sandbox, of string) {
	t.Helper()
	if got, want := box.Run(t, "cat ~/file; grep -az ^REMEMBERED= /proc/$(cat ~/pid)/environ"), of+"\nREMEMBERED="+of+"\x00"; got != want {
		t.Fatalf("the sandbox holds %q, want %q", got, want)
	}
}

// count starts a command that prints numbers, and keeps its stream open. The result
// ends it, and wants to have got every number once.
func count(t *testing.T, box *harness.Sandbox) (finish func()) {
	t.Helper()
	const script = `exec 3<> <(:); for ((i = 0; ; i++)); do echo $i; [[ -e ~/stop ]] && break; read -t 0.05 -u 3; done; rm ~/stop; echo $i >&2`
	message, err := json.Marshal(harness.Object{"process": harness.Object{"cmd": "/bin/bash", "args": []string{"-c", script}}})
	must(t, err)
	reply, err := box.Server.HTTP.Do(box.Request(t, "POST", "/process.Process/Start", harness.Frame(0, message), "Content-Type", "application/connect+json").WithContext(t.Context()))
	must(t, err)
	read := make(chan []byte, 1)
	go func() {
		defer reply.Body.Close()
		stream, _ := io.ReadAll(reply.Body)
		read <- stream
	}()
	return func() {
		t.Helper()
		box.Run(t, "touch ~/stop")
		result, err := harness.ParseResult(<-read)
		must(t, err)
		last, err := strconv.Atoi(strings.TrimSpace(result.Stderr))
		must(t, err)
		var want strings.Builder
		for i := range last + 1 {
			fmt.Fprintln(&want, i)
		}
		if result.Stdout != want.String() {
			t.Fatalf("the stream of the numbers up to %d is %q", last, result.Stdout)
		}
	}
}

// pester appends to a file and reads it back, again and again. The result ends that,
// and wants every request to have worked, once.
func pester(t *testing.T, box *harness.Sandbox) (finish func()) {
	stop, done := make(chan struct{}), make(chan struct{})
	box.Run(t, "> ~/tally")
	go func() {
		defer close(done)
		for sent := 1; ; sent++ {
			box.Run(t, "printf x >> ~/tally")
			if got := len(box.Envd(t, "GET", "/files?path=tally", nil).Want(http.StatusOK).Body); got != sent {
				t.Errorf("%d commands had %d effects", sent, got)
				return
			}
			select {
			case <-stop:
				return
			case <-t.Context().Done():
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	t.Cleanup(func() { <-done })
	return func() {
		close(stop)
		<-done
	}
}

// transfer starts a download that is too large for the buffers on its way, and a slow
// upload. The result ends the upload, calls move, and wants both files whole.
func transfer(t *testing.T, box *harness.Sandbox) (finish func(move func())) {
	want := box.Run(t, "head -c 1000003 /dev/urandom > ~/part; for i in {1..48}; do cat ~/part; done > ~/down; sha256sum < ~/down")
	download, err := box.Server.HTTP.Do(box.Request(t, "GET", "/files?path=down", nil).WithContext(t.Context()))
	must(t, err)
	t.Cleanup(func() { download.Body.Close() })

	body, feed := io.Pipe()
	upload := box.Request(t, "POST", "/files?path=up", body, "Content-Type", "application/octet-stream").WithContext(t.Context())
	uploaded := make(chan error, 1)
	go func() {
		reply, err := box.Server.HTTP.Do(upload)
		if err == nil {
			err = holds(reply.StatusCode == http.StatusOK, "the upload got %s", reply.Status)
			reply.Body.Close()
		}
		uploaded <- err
	}()
	var sent int
	// left is negative until the end is near.
	var left atomic.Int32
	left.Store(-1)
	go func() {
		defer feed.Close()
		for ; left.Add(-1) != 0; time.Sleep(50 * time.Millisecond) {
			n, err := feed.Write(make([]byte, 256<<10))
			if sent += n; err != nil {
				return
			}
		}
	}()
	return func(move func()) {
		t.Helper()
		left.Store(20)
		must(t, <-uploaded)
		move()
		sum := sha256.New()
		_, err := io.Copy(sum, download.Body)
		must(t, err)
		if got := fmt.Sprintf("%x  -\n", sum.Sum(nil)); got != want {
			t.Errorf("the download's hash is %s, want %s", got, want)
		}
		if got := len(box.Envd(t, "GET", "/files?path=up", nil).Want(http.StatusOK).Body); got != sent {
			t.Errorf("%d bytes were uploaded, and %d are there", sent, got)
		}
	}
}

// send makes a request whose answer may never come.
func (m *member) send(t *testing.T, path, body, idempotencyKey string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, m.URL+path, strings.NewReader(body))
	must(t, err)
	request.Header = http.Header{"X-Api-Key": {m.Key}, "Idempotency-Key": {idempotencyKey}, "Content-Type": {"application/json"}}
	go func() {
		if reply, err := m.HTTP.Do(request); err == nil {
			reply.Body.Close()
		}
	}()
}
