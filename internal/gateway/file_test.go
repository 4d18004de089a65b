package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"hutch/internal/auth"
	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/hutchv1"
	"hutch/internal/sandbox"
)

// scriptedAgent is one sandbox whose agent answers as a test says.
type scriptedAgent struct {
	Sandboxes
	*httptest.Server
	ctx context.Context
}

func (a *scriptedAgent) Route(context.Context, string, func(*sandbox.Sandbox) error) (Route, error) {
	return a, nil
}
func (a *scriptedAgent) Sandbox() *sandbox.Sandbox { return &sandbox.Sandbox{ID: "box"} }
func (a *scriptedAgent) Context() context.Context  { return a.ctx }
func (a *scriptedAgent) Dial(context.Context, int) (net.Conn, error) {
	return net.Dial("tcp", a.Listener.Addr().String())
}

func askScripted(t *testing.T, script http.HandlerFunc, method, path, media, body string) *httptest.ResponseRecorder {
	agent := &scriptedAgent{Server: httptest.NewServer(script), ctx: t.Context()}
	defer agent.Close()
	master := auth.NewMaster([32]byte{1})
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	request.Header.Set("E2b-Sandbox-Id", "box")
	request.Header.Set("E2b-Sandbox-Port", "49983")
	request.Header.Set("Content-Type", media)
	request.Header.Set("X-Access-Token", master.Token(auth.SandboxAccess, "box"))
	reply := httptest.NewRecorder()
	New(Config{Sandboxes: agent, Master: master}).Handler(nil).ServeHTTP(reply, request)
	return reply
}

func TestAnAgentChoosesNoHeaderOfADownload(t *testing.T) {
	for status, want := range map[int]int{200: 200, 302: 500, 401: 500, 502: 500} {
		reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) {
			for _, name := range []string{"Content-Type", "Set-Cookie", "Location", "Content-Security-Policy"} {
				w.Header().Set(name, "text/html")
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<script>")
		}, "GET", "/files?path=a", "", "")
		var headers strings.Builder
		_ = reply.Header().Write(&headers)
		if reply.Code != want || strings.Contains(headers.String(), "html") {
			t.Errorf("the agent's %d became %d with\n%s", status, reply.Code, &headers)
		}
	}
}

func TestAnUploadThatIsNotConfirmedFails(t *testing.T) {
	for _, paths := range []string{"", "/a", strings.Repeat("/a\x00", maxAgentMessage/3+1)} {
		reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, paths) }, "PUT", "/v1/files?path=a", "", "x")
		if reply.Code < http.StatusInternalServerError {
			t.Errorf("%.20q gave %d", paths, reply.Code)
		}
	}
}

func TestAWatchNeverEndsSilently(t *testing.T) {
	const armed = "\x00\x00\x00\x00\x00"
	for _, stream := range []string{armed, armed + "\x00\x00", armed + "\x02\x00\x00\x00\x02{}"} {
		reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/connect+proto")
			_, _ = io.WriteString(w, stream)
		}, "POST", "/filesystem.Filesystem/WatchDir", "application/connect+json", "\x00\x00\x00\x00\x02{}")
		if got := reply.Body.String(); !strings.Contains(got, "start") || !strings.Contains(got, "unavailable") {
			t.Errorf("%q gave %q", stream, got)
		}
	}
}

// However a form is cut, the agent is given the whole file or is not told of its end.
func FuzzForm(f *testing.F) {
	f.Add(`dir/a "b"\c.txt`, []byte("\r\n--\r\n"), 1000)
	f.Add("数据; x=y", []byte{}, 1000)
	f.Add("a", []byte("0123456789"), 170)
	f.Fuzz(func(t *testing.T, name string, content []byte, cut int) {
		name = "/" + strings.NewReplacer("%", "", "\x7f", "").Replace(strings.Map(func(r rune) rune { return max(r, ' ') }, name[:min(len(name), 1000)]))
		content = content[:min(len(content), deliveryBatch/2)]
		var body bytes.Buffer
		writer := multipart.NewWriter(&body)
		part, _ := writer.CreateFormFile("file", name)
		_, _ = part.Write(content)
		_ = writer.Close()

		to := newDelivery(t.Context(), "", nil, 1<<20)
		err := form{writer.Boundary()}.read(uploadBody{Reader: io.LimitReader(&body, int64(cut))}, to)
		if err != nil && body.Len() == 0 {
			t.Fatal(err)
		}
		var chunk guestv1.UploadChunk
		sent := bufio.NewReader(to.batch)
		_ = protodelim.UnmarshalFrom(sent, &guestv1.UploadHeader{})
		_ = protodelim.UnmarshalFrom(sent, &chunk)
		data, _ := io.ReadAll(sent)
		if (err == nil || chunk.GetLast()) && (string(chunk.GetPath()) != name || !bytes.Equal(data, content)) {
			t.Fatalf("the agent was given %q as %q (%v)", data, chunk.GetPath(), err)
		}
	})
}

func TestGunzip(t *testing.T) {
	const limit = 4 << 20
	noise := make([]byte, limit)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	zeros := make([]byte, limit+1)
	for name, c := range map[string]struct {
		content []byte
		refused bool
	}{
		"empty":            {},
		"noise":            {content: noise},
		"zeros":            {content: zeros[:limit]},
		"zeros then noise": {content: slices.Concat(zeros[:limit/2], noise[:limit/2])},
		"bomb":             {content: zeros, refused: true},
	} {
		var packed bytes.Buffer
		packer := newGzipWriter(&packed)
		_, _ = packer.Write(c.content)
		_ = packer.Close()
		size := packed.Len()
		body, err := gunzip(uploadBody{Reader: &packed, path: "a"}, readRaw, limit)
		if c.refused {
			if refusal, ok := errors.AsType[*statusError](err); !ok || refusal.Code != http.StatusRequestEntityTooLarge {
				t.Errorf("%s gave %v, want 413 before anything is delivered", name, err)
			}
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if held := size - packed.Len(); held > 2*minRehearsed {
			t.Errorf("%s: %d bytes were held back", name, held)
		}
		if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, c.content) {
			t.Errorf("%s: got %d other bytes and %v", name, len(got), err)
		}
	}
}

func TestAListingHasALimit(t *testing.T) {
	for count, want := range map[int]int{maxGatheredEntries: http.StatusOK, maxGatheredEntries + 1: http.StatusTooManyRequests} {
		reply := askScripted(t, func(w http.ResponseWriter, _ *http.Request) {
			batch, _ := proto.Marshal(&hutchv1.ListDirectoryResponse{Entries: slices.Repeat([]*hutchv1.Entry{{}}, count)})
			w.Header().Set("Content-Type", "application/connect+proto")
			_, _ = w.Write(slices.Concat(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(batch))), batch, []byte("\x02\x00\x00\x00\x02{}")))
		}, "POST", "/filesystem.Filesystem/ListDir", "application/proto", "")
		if reply.Code != want {
			t.Errorf("%d entries gave %d: %.200s", count, reply.Code, reply.Body)
		}
	}
}
