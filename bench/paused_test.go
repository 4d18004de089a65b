//go:build soak

package bench

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hutch/test/harness"
)

const (
	page = 100
	// diskEach is about twice what an idle sandbox stores.
	diskEach = 4 << 20
)

// BenchmarkPaused shows whether $PAUSED_SANDBOXES paused sandboxes slow a real
// server more than one page of them does.
func BenchmarkPaused(b *testing.B) {
	most, err := strconv.Atoi(cmp.Or(os.Getenv("PAUSED_SANDBOXES"), "10000"))
	if err != nil || most < page {
		b.Fatalf("PAUSED_SANDBOXES must be a number from %d up", page)
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(os.TempDir(), &disk); err != nil || int64(disk.Bavail)*disk.Bsize < int64(most)*diskEach {
		b.Fatal(cmp.Or(err, fmt.Errorf("%s needs %d MiB free", os.TempDir(), most*diskEach>>20)))
	}
	server := harness.New(b, harness.Options{})
	clearAfterExit(b, server)
	server.Start(b)

	fmt.Println("| Paused | Start-up to the first list, ms | Then a create and a command | A page | By metadata that all have | That only the oldest 100 have | That none has |")
	fmt.Println("|--:|--:|--:|--:|--:|--:|--:|")
	addPaused(b, server, page, "first")
	reportPaused(b, server, page)
	addPaused(b, server, most-page, "later")
	reportPaused(b, server, most)
	// Killing them one by one would take minutes.
	server.Stop(b)
}

// clearAfterExit removes the server's directory and cgroup if this process is
// interrupted or killed, when the harness cannot.
func clearAfterExit(b *testing.B, server *harness.Server) {
	// The cgroup has the directory's name, and cannot go until the server has.
	const script = `cat; for _ in $(seq 180); do
		find /sys/fs/cgroup -depth -type d '(' -name "${0##*/}" -o -path "*/${0##*/}/*" ')' -delete && break; sleep 1
	done; rm -rf --one-file-system "$0"`
	janitor := exec.Command("sh", "-c", script, filepath.Dir(server.DataDir))
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := janitor.StdinPipe(); err != nil {
		b.Fatal(err)
	}
	if err := janitor.Start(); err != nil {
		b.Fatal(err)
	}
	// Its input stays open while this waits, which is until the process ends.
	go func() { _ = janitor.Wait() }()
}

func addPaused(b *testing.B, server *harness.Server, count int, batch string) {
	request := harness.Object{"templateID": "base", "timeout": 600, "metadata": harness.Object{"kind": "paused", "batch": batch}}
	var begun atomic.Int64
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for !b.Failed() && begun.Add(1) <= int64(count) {
				var box harness.Sandbox
				server.API(b, http.MethodPost, "/v2/sandboxes", request).Want(http.StatusCreated).JSON(&box)
				server.API(b, http.MethodPost, "/sandboxes/"+box.ID+"/pause", nil).Want(http.StatusNoContent)
			}
		})
	}
	clients.Wait()
	if b.Failed() {
		b.FailNow()
	}
}

func reportPaused(b *testing.B, server *harness.Server, count int) {
	var starts, creates []time.Duration
	for range 9 {
		server.Stop(b)
		starts = append(starts, timeStart(b, server))
		began := time.Now()
		box := server.Create(b, nil)
		box.Run(b, "true")
		creates = append(creates, time.Since(began))
		server.API(b, http.MethodDelete, "/sandboxes/"+box.ID, nil).Want(http.StatusNoContent)
	}
	// The server is still filling its pool.
	time.Sleep(2 * time.Second)
	fmt.Printf("| %d | %.1f | %.1f | %.2f | %.2f | %.2f | %.2f |\n", count, medianMs(starts), medianMs(creates),
		timeList(b, server, "", page), timeList(b, server, "kind%3Dpaused", page),
		timeList(b, server, "batch%3Dfirst", page), timeList(b, server, "batch%3Dnone", 0))
	if listed := strings.Count(server.Output(b, "hutch", "ls", "-q", "--state", "paused"), "\n"); listed != count {
		b.Fatalf("%d sandboxes are listed as paused, not %d", listed, count)
	}
}

// timeStart asks for the list by itself, since the harness looks too seldom to time a start.
func timeStart(b *testing.B, server *harness.Server) time.Duration {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, server.URL+"/v2/sandboxes", nil)
	if err != nil {
		b.Fatal(err)
	}
	request.Header.Set("X-API-Key", server.Key)
	took, began := make(chan time.Duration, 1), time.Now()
	go func() {
		defer close(took)
		for ; time.Since(began) < time.Minute; time.Sleep(time.Millisecond) {
			if reply, err := server.HTTP.Do(request); err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK {
				took <- time.Since(began)
				return
			}
		}
	}()
	server.Start(b)
	elapsed, answered := <-took
	if !answered {
		b.Fatal("the server answered no list in a minute")
	}
	return elapsed
}

func timeList(b *testing.B, server *harness.Server, metadata string, want int) float64 {
	var samples []time.Duration
	for range 101 {
		began := time.Now()
		reply := server.API(b, http.MethodGet, "/v2/sandboxes?metadata="+metadata, nil)
		samples = append(samples, time.Since(began))
		var listed []harness.Sandbox
		if reply.Want(http.StatusOK).JSON(&listed); len(listed) != want {
			b.Fatalf("the page for %q has %d sandboxes, not %d", metadata, len(listed), want)
		}
	}
	return medianMs(samples)
}

func medianMs(samples []time.Duration) float64 {
	slices.Sort(samples)
	return 1000 * samples[len(samples)/2].Seconds()
}
