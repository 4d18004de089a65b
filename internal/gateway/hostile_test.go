package gateway

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"hutch/internal/auth"
	"hutch/internal/gen/hutchv1"
)

const statPath = "/filesystem.Filesystem/Stat"

func TestAFloodingAgentIsCutOff(t *testing.T) {
	const flood = 8 * maxAgentMessage
	for _, status := range []int{http.StatusOK, http.StatusAccepted, http.StatusInternalServerError} {
		for _, media := range []string{"application/proto", "Application/Proto", "application/json"} {
			sent := 0
			reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", media)
				w.WriteHeader(status)
				for piece := make([]byte, 1<<20); sent < flood; sent += len(piece) {
					if _, err := w.Write(piece); err != nil {
						return
					}
				}
			}, "POST", statPath, "application/json", "{}")
			if reply.Code == http.StatusOK || sent == flood {
				t.Errorf("a %d in %s gave %d after %d bytes", status, media, reply.Code, sent)
			}
		}
	}
}

func TestTinyItemsDoNotBloatTheGateway(t *testing.T) {
	entry, _ := proto.Marshal(&hutchv1.ListDirectoryResponse{Entries: []*hutchv1.Entry{{}}})
	batch := bytes.Repeat(entry, (4<<20)/len(entry))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/connect+proto")
		_, _ = w.Write(enveloped(0, batch))
	}, "POST", "/filesystem.Filesystem/ListDir", "application/json", "{}")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; reply.Code == http.StatusOK || used > uint64(16*len(batch)) {
		t.Errorf("%d bytes took %d of memory, and gave %d", len(batch), used, reply.Code)
	}
}

func TestTinyItemsOfJSONAndVariablesAreRefused(t *testing.T) {
	details := `{"code":"internal","details":[` + strings.Repeat("{},", 4<<20) + "{}]}"
	for name, c := range map[string]struct {
		method, path, media string
		status              int
		body                []byte
	}{
		"an error":           {"POST", statPath, "application/json", http.StatusNotFound, []byte(details)},
		"a stream's end":     {"POST", "/filesystem.Filesystem/ListDir", "application/connect+proto", http.StatusOK, enveloped(2, []byte(`{"error":`+details+"}"))},
		"a download's error": {"GET", "/files?path=a", "application/json", http.StatusAccepted, []byte(details)},
		"the variables":      {"GET", "/envs", "text/plain", http.StatusOK, bytes.Repeat([]byte("=\x00"), 1<<20)},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.media)
			w.WriteHeader(c.status)
			_, _ = w.Write(c.body)
		}, c.method, c.path, "application/json", "{}")
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; reply.Code == http.StatusOK || used > 12<<20 {
			t.Errorf("%s took %d MiB of memory, and gave %d", name, used>>20, reply.Code)
		}
	}
}

func TestAStalledAgentHoldsOnlyItsOwnCallers(t *testing.T) {
	asked := make(chan struct{})
	run, endRun := context.WithCancel(t.Context())
	agent := &scriptedAgent{ctx: run, Server: httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		asked <- struct{}{}
		<-r.Context().Done()
	}))}
	defer agent.Close()
	defer endRun()
	master := auth.NewMaster([32]byte{1})
	gateway := New(Config{Sandboxes: agent, Master: master, Limits: Limits{Requests: 1}}).Handler(nil)
	statuses := make(chan int, 1)
	ask := func(ctx context.Context) {
		request := httptest.NewRequestWithContext(ctx, "GET", "/envs", nil)
		request.Header = http.Header{
			"E2b-Sandbox-Id": {"box"}, "E2b-Sandbox-Port": {"49983"}, "X-Access-Token": {master.Token(auth.SandboxAccess, "box")},
		}
		reply := httptest.NewRecorder()
		gateway.ServeHTTP(reply, request)
		statuses <- reply.Code
	}

	caller, leave := context.WithCancel(t.Context())
	go ask(caller)
	<-asked
	ask(t.Context())
	if status := <-statuses; status != http.StatusTooManyRequests {
		t.Errorf("a request past the limit got %d", status)
	}
	leave()
	<-statuses

	go ask(t.Context())
	<-asked
	endRun()
	if status := <-statuses; status != http.StatusBadGateway {
		t.Errorf("the end of the run gave its caller %d", status)
	}
}

// Whatever an agent answers, the caller gets no page and no header of its choosing.
func FuzzAgentReply(f *testing.F) {
	paths := []string{statPath, "/filesystem.Filesystem/MakeDir", "/filesystem.Filesystem/Move", "/filesystem.Filesystem/GetWatcherEvents", "/process.Process/List"}
	for route := range paths {
		for _, body := range []string{"", "\n\x00", "\n\x02\x10\x7f"} {
			f.Add(uint8(route), false, []byte(body))
		}
		f.Add(uint8(route), true, []byte(`{"code":"not_found","message":"<script>"}`))
	}
	f.Fuzz(func(t *testing.T, route uint8, refuses bool, body []byte) {
		reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Set-Cookie", "a=b")
			w.Header().Set("Content-Type", "application/proto")
			if refuses {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write(body)
		}, "POST", paths[int(route)%len(paths)], "application/json", "{}")
		if header := reply.Header(); header.Get("Set-Cookie") != "" || !strings.HasPrefix(header.Get("Content-Type"), "application/json") {
			t.Errorf("the caller got %v", header)
		}
	})
}
