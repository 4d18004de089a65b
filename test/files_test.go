package test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"hutch/internal/gen/envdfiles"
	"hutch/test/harness"
)

const (
	octetStream = "application/octet-stream"
	nativeFiles = "/hutch.v1.FileService/"
	envdFiles   = "/filesystem.Filesystem/"
	// asRoot is basic auth for "root:".
	asRoot = "Basic cm9vdDo="
)

// TestFiles covers what the SDKs do not send.
func TestFiles(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, harness.Object{"envVars": harness.Object{"GREETING": "a=b\nc"}})
	for name, check := range map[string]func(*testing.T, *harness.Sandbox){
		"ranges and conditions": checkRangesAndConditions,
		"encodings":             checkDownloadEncodings,
		"no page":               checkDownloadIsNoPage,
		"changing file":         checkChangingFile,
		"replaced file":         checkReplacedFile,
		"native":                checkNativeFiles,
		"compose":               checkCompose,
		"status":                checkStatusRoutes,
		"credentials":           checkFileCredentials,
		"watch stream":          checkWatchStream,
		"watch overflow":        checkWatchOverflow,
		"unread watch":          checkUnreadWatch,
		"watcher limit":         checkWatcherLimit,
		"protocols":             checkFileProtocols,
		"bad uploads":           checkBadUploads,
		"abandoned upload":      checkAbandonedUpload,
		"default limits":        checkDefaultLimits,
	} {
		t.Run(name, func(t *testing.T) { check(t, box) })
	}
}

func putFile(t *testing.T, box *harness.Sandbox, path string, content any) {
	t.Helper()
	box.Envd(t, "PUT", "/v1/files?path="+path, content).Want(http.StatusOK)
}

func wantFile(t *testing.T, box *harness.Sandbox, path, content string) {
	t.Helper()
	if got := string(box.Envd(t, "GET", "/v1/files?path="+path, nil).Want(http.StatusOK).Body); got != content {
		t.Fatalf("%s holds %.200q, want %.200q", path, got, content)
	}
}

func wantReply(t *testing.T, reply harness.Response, status int, text string) {
	t.Helper()
	if !bytes.Contains(reply.Want(status).Body, []byte(text)) {
		t.Fatalf("%q is not in %.500s", text, reply.Body)
	}
}

// openReply gives a reply whose body is still to be read.
func openReply(t *testing.T, box *harness.Sandbox, method, path string, body any, headers ...string) *http.Response {
	t.Helper()
	reply, err := box.Server.HTTP.Do(box.Request(t, method, path, body, headers...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reply.Body.Close() })
	return reply
}

// openStream makes a streaming call, and gives a function that reads its next message as compact JSON.
func openStream(t *testing.T, box *harness.Sandbox, procedure, request string, headers ...string) func() string {
	t.Helper()
	headers = append(headers, "Content-Type", "application/connect+json", "Accept-Encoding", "identity")
	body := openReply(t, box, "POST", procedure, harness.Frame(0, []byte(request)), headers...).Body
	return func() string {
		t.Helper()
		var header [5]byte
		if _, err := io.ReadFull(body, header[:]); err != nil {
			t.Fatal(err)
		}
		message, _ := io.ReadAll(io.LimitReader(body, int64(binary.BigEndian.Uint32(header[1:]))))
		var compact bytes.Buffer
		if err := json.Compact(&compact, message); err != nil {
			t.Fatal(err)
		}
		return compact.String()
	}
}

func checkRangesAndConditions(t *testing.T, box *harness.Sandbox) {
	// One size is read whole, and the other streamed.
	for _, size := range []int{100, 1_000_000} {
		putFile(t, box, "digits", strings.Repeat("0123456789", size/10))
		get := func(headers ...string) harness.Response {
			return box.Envd(t, "GET", "/files?path=digits", nil, headers...)
		}
		head := box.Envd(t, "HEAD", "/files?path=digits", nil).Want(http.StatusOK).Header
		etag := head.Get("Etag")
		if head.Get("Content-Length") != fmt.Sprint(size) || etag == "" {
			t.Fatal(head)
		}
		part := get("Range", "bytes=-3", "If-Range", etag, "Accept-Encoding", "gzip").Want(http.StatusPartialContent)
		if string(part.Body) != "789" || part.Header.Get("Content-Range") != fmt.Sprintf("bytes %d-%d/%d", size-3, size-1, size) {
			t.Fatalf("%q, %v", part.Body, part.Header)
		}
		parts := get("Range", "bytes=0-1,15-17")
		wantReply(t, parts, http.StatusPartialContent, "\r\n\r\n567\r\n")
		if !strings.HasPrefix(parts.Header.Get("Content-Type"), "multipart/byteranges") {
			t.Fatal(parts.Header)
		}
		wantReply(t, get("Range", "bytes=2000000-"), http.StatusRequestedRangeNotSatisfiable, "outside the file")
		get("If-None-Match", etag).Want(http.StatusNotModified)
		get("If-Modified-Since", head.Get("Last-Modified")).Want(http.StatusNotModified)

		putFile(t, box, "digits", strings.Repeat("9876543210", size/10))
		get("If-None-Match", etag).Want(http.StatusOK)
		get("Range", "bytes=-3", "If-Range", etag).Want(http.StatusOK)
		get("If-Match", etag).Want(http.StatusPreconditionFailed)
	}
}

func checkDownloadEncodings(t *testing.T, box *harness.Sandbox) {
	putFile(t, box, "plain", "text")
	for accepted, want := range map[string]string{"gzip": "gzip", "gzip, deflate": "", "br": "", "gzip;q=0": "", "*, identity;q=0": "gzip"} {
		reply := box.Envd(t, "GET", "/files?path=plain", nil, "Accept-Encoding", accepted).Want(http.StatusOK)
		if got := reply.Header.Get("Content-Encoding"); got != want {
			t.Errorf("%s: the encoding is %q, want %q", accepted, got, want)
		}
	}
	box.Envd(t, "GET", "/files?path=plain", nil, "Accept-Encoding", "br, *;q=0").Want(http.StatusNotAcceptable)
}

func checkDownloadIsNoPage(t *testing.T, box *harness.Sandbox) {
	for name, media := range map[string]string{"a.html": "text/plain; charset=utf-8", "a.js": "text/plain; charset=utf-8", "a.png": "image/png", "a": octetStream} {
		putFile(t, box, name, "<html><script></script>")
		h := box.Envd(t, "GET", "/files?path="+name, nil).Want(http.StatusOK).Header
		if h.Get("Content-Type") != media || h.Get("Content-Disposition") != "inline; filename="+name ||
			h.Get("Content-Security-Policy") != "sandbox" || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: %v", name, h)
		}
	}
}

// pastBuffers is more than the sockets between the agent and a test can hold.
const pastBuffers = 128 << 20

func checkChangingFile(t *testing.T, box *harness.Sandbox) {
	box.Run(t, fmt.Sprint("truncate -s ", pastBuffers, " changing"))
	reply := openReply(t, box, "GET", "/files?path=changing", nil, "Accept-Encoding", "identity")
	box.Run(t, "printf x | dd of=changing conv=notrunc status=none")
	if n, err := io.Copy(io.Discard, reply.Body); err == nil {
		t.Fatalf("the read ended cleanly after %d bytes", n)
	}
}

func checkReplacedFile(t *testing.T, box *harness.Sandbox) {
	box.Run(t, fmt.Sprint("truncate -s ", pastBuffers, " replaced"))
	reply := openReply(t, box, "GET", "/files?path=replaced", nil, "Accept-Encoding", "identity")
	putFile(t, box, "replaced", "new")
	if n, err := io.Copy(io.Discard, reply.Body); n != pastBuffers || err != nil {
		t.Fatalf("read %d bytes of the old file: %v", n, err)
	}
}

func checkNativeFiles(t *testing.T, box *harness.Sandbox) {
	call := func(method, request string, status int, text string) harness.Response {
		t.Helper()
		reply := box.Envd(t, "POST", nativeFiles+method, request)
		wantReply(t, reply, status, text)
		return reply
	}
	call("MakeDirectory", `{"user": "root", "path": "n"}`, http.StatusOK, `"/root/n"`)
	call("MakeDirectory", `{"user": "root", "path": "n"}`, http.StatusConflict, "already_exists")
	var watcher struct{ WatcherID string }
	call("CreateWatcher", `{"user": "root", "path": "n"}`, http.StatusOK, "watcherId").JSON(&watcher)
	id := fmt.Sprintf(`{"watcherId": %q}`, watcher.WatcherID)

	wantReply(t, box.Envd(t, "PUT", "/v1/files?user=root&path=n/a", "ab", "X-Metadata-Kind", "raw"), http.StatusOK, `"path":"/root/n/a"`)
	wantFile(t, box, "n/a&user=root", "ab")
	call("Stat", `{"path": "/root/n/a"}`, http.StatusOK, `"kind"`)
	call("Stat", `{"path": "/dev/null"}`, http.StatusOK, "FILE_TYPE_CHARACTER_DEVICE")
	call("Stat", `{"user": "nobody", "path": "/root/n/a"}`, http.StatusForbidden, "permission_denied")
	call("Move", `{"user": "root", "source": "n/a", "destination": "n/b"}`, http.StatusOK, `"/root/n/b"`)
	call("Compose", `{"user": "root", "sources": ["n/b", "n/b"], "destination": "n/b"}`, http.StatusOK, `"4"`)
	next := openStream(t, box, nativeFiles+"ListDirectory", `{"path": "n"}`, "Authorization", asRoot)
	if batch, end := next(), next(); strings.Count(batch, `"path"`) != 1 || !strings.Contains(batch, `"/root/n/b"`) || end != "{}" {
		t.Fatal(batch, end)
	}

	call("Remove", `{"user": "root", "path": "n"}`, http.StatusOK, "{}")
	call("PollWatcher", id, http.StatusOK, "FILE_EVENT_TYPE_REMOVE")
	call("PollWatcher", id, http.StatusNotFound, "deleted or moved")
	call("RemoveWatcher", id, http.StatusOK, "{}")
	call("RemoveWatcher", id, http.StatusNotFound, "no watcher")
}

func checkCompose(t *testing.T, box *harness.Sandbox) {
	putFile(t, box, "one", "1")
	putFile(t, box, "two", "2")
	wantReply(t, box.Envd(t, "POST", "/files/compose", `{"source_paths": ["one", "two", "one"], "destination": "joined/all"}`),
		http.StatusOK, `{"name":"all","path":"/home/user/joined/all","type":"file"}`)
	wantReply(t, box.Envd(t, "POST", "/files/compose", `{"source_paths": ["two", "three"], "destination": "joined/all"}`), http.StatusNotFound, "three")
	box.Envd(t, "POST", "/files/compose", `{"destination": "joined/all"}`).Want(http.StatusBadRequest)
	box.Envd(t, "POST", "/files/compose", `{`).Want(http.StatusBadRequest)
	wantFile(t, box, "joined/all", "121")
}

func checkStatusRoutes(t *testing.T, box *harness.Sandbox) {
	var variables map[string]string
	box.Envd(t, "GET", "/envs", nil).Want(http.StatusOK).JSON(&variables)
	if variables["GREETING"] != "a=b\nc" || variables["E2B_SANDBOX_ID"] != box.ID {
		t.Error(variables)
	}
	var metrics map[string]float64
	box.Envd(t, "GET", "/metrics", nil).Want(http.StatusOK).JSON(&metrics)
	if metrics["cpu_count"] != 2 || metrics["mem_total_mib"] != 1024 || metrics["mem_used"] <= 0 || metrics["disk_total"] != 5<<30 {
		t.Error(metrics)
	}
	box.Envd(t, "GET", "/health", nil, "X-Access-Token", "").Want(http.StatusNoContent)
	for _, private := range []string{"/init", "/freeze", "/v1/uploads", "/hutch.guest.v1.GuestService/Ping"} {
		box.Envd(t, "POST", private, "{}").Want(http.StatusNotFound)
	}
}

func checkFileCredentials(t *testing.T, box *harness.Sandbox) {
	other := box.Server.Create(t, harness.Object{"secure": false})
	for _, token := range []string{"", "wrong", other.Token} {
		for _, route := range []string{
			"GET /files", "POST /files", "GET /v1/files", "PUT /v1/files", "POST /files/compose", "GET /envs", "GET /metrics",
			"POST " + envdFiles + "Stat", "POST " + nativeFiles + "Stat",
		} {
			method, path, _ := strings.Cut(route, " ")
			box.Envd(t, method, path+"?path=.bashrc", "{}", "X-Access-Token", token, "Authorization", asRoot).Want(http.StatusUnauthorized)
		}
	}
	other.Envd(t, "GET", "/envs", nil, "X-Access-Token", "").Want(http.StatusUnauthorized)
	wantReply(t, box.Envd(t, "POST", "/files?path=whose&username=user", "", "Content-Type", octetStream, "Authorization", asRoot), http.StatusOK, "/root/whose")
}

func checkWatchStream(t *testing.T, box *harness.Sandbox) {
	box.Run(t, "mkdir quiet")
	envd := openStream(t, box, envdFiles+"WatchDir", `{"path": "quiet"}`, "Keepalive-Ping-Interval", "1")
	native := openStream(t, box, nativeFiles+"Watch", `{"path": "quiet"}`)
	if got := envd() + envd() + native(); got != `{"start":{}}{"keepalive":{}}{}` {
		t.Fatal(got)
	}
	box.Run(t, "mkdir quiet/a")
	if got := native(); got != `{"events":[{"name":"a","type":"FILE_EVENT_TYPE_CREATE"}]}` {
		t.Fatal(got)
	}
}

func checkWatchOverflow(t *testing.T, box *harness.Sandbox) {
	const queued = 32768
	box.Run(t, "mkdir busy; touch busy/a busy/b")
	var watcher json.RawMessage
	box.Envd(t, "POST", envdFiles+"CreateWatcher", `{"path": "busy"}`).Want(http.StatusOK).JSON(&watcher)
	// In turns, because the kernel merges an event with its like.
	box.Run(t, fmt.Sprintf("exec 3>>busy/a 4>>busy/b; python -c 'import os\nfor i in range(%d): os.write(3 + i %% 2, b\"x\")'", queued+1))
	var polled struct{ Events []struct{ Name string } }
	box.Envd(t, "POST", envdFiles+"GetWatcherEvents", watcher).Want(http.StatusOK).JSON(&polled)
	if len(polled.Events) != queued {
		t.Fatalf("%d events came before the overflow, want %d", len(polled.Events), queued)
	}
	wantReply(t, box.Envd(t, "POST", envdFiles+"GetWatcherEvents", watcher), http.StatusTooManyRequests, "not read in time")
}

func checkUnreadWatch(t *testing.T, box *harness.Sandbox) {
	// Long names fill the sockets and the queue with few events.
	directory := "unread" + strings.Repeat("/"+strings.Repeat("d", 250), 15)
	box.Run(t, "mkdir -p "+directory+"; cd "+directory+"; touch a b")
	next := openStream(t, box, nativeFiles+"Watch", `{"path": "unread", "recursive": true}`)
	next()
	box.Run(t, fmt.Sprintf("cd %s; exec 3>>a 4>>b; python -c 'import os\nfor i in range(%d):\n os.write(3 + i %% 2, b\"x\")'",
		directory, pastBuffers/2/len(directory)))
	message := next()
	for strings.HasPrefix(message, `{"events"`) {
		message = next()
	}
	if !strings.Contains(message, "resource_exhausted") {
		t.Fatalf("the watch ended with %.200s", message)
	}
}

func checkWatcherLimit(t *testing.T, box *harness.Sandbox) {
	box = box.Server.Create(t, nil)
	var watcher json.RawMessage
	for range 256 {
		box.Envd(t, "POST", envdFiles+"CreateWatcher", "{}").Want(http.StatusOK).JSON(&watcher)
	}
	wantReply(t, box.Envd(t, "POST", envdFiles+"CreateWatcher", "{}"), http.StatusTooManyRequests, "256 watchers")
	box.Envd(t, "POST", envdFiles+"RemoveWatcher", watcher).Want(http.StatusOK)
	box.Envd(t, "POST", envdFiles+"CreateWatcher", "{}").Want(http.StatusOK)
}

func checkFileProtocols(t *testing.T, box *harness.Sandbox) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	box.Run(t, "mkdir protocols")
	type choices = map[string][]connect.ClientOption
	for protocol, speak := range (choices{"connect": nil, "grpc": {connect.WithGRPC()}, "grpc-web": {connect.WithGRPCWeb()}}) {
		for codec, encode := range (choices{"binary": nil, "json": {connect.WithProtoJSON()}}) {
			name := protocol + "," + codec
			files := envdfiles.NewFilesystemClient(newSandboxClient(t, box, true), box.Server.URL, slices.Concat(speak, encode)...)
			events, err := files.WatchDir(ctx, &envdfiles.WatchDirRequest{Path: "protocols"})
			noError(t, err)
			events.Receive()
			made, err := files.MakeDir(ctx, &envdfiles.MakeDirRequest{Path: "protocols/" + name})
			noError(t, err)
			if !events.Receive() || events.Msg().GetFilesystem().GetName() != name || made.GetEntry().GetName() != name {
				t.Errorf("%s: made %v, and saw %v, %v", name, made, events.Msg(), events.Err())
			}
			_, err = files.Stat(ctx, &envdfiles.StatRequest{Path: "missing"})
			wantCode(t, name, err, connect.CodeNotFound)
		}
	}
}
