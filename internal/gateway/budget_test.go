package gateway

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"hutch/internal/auth"
	"hutch/internal/gen/hutchv1"
	"hutch/internal/sandbox"
)

// A fleet is sandboxes with scripted agents, behind one gateway. An id's first letter is its team.
type fleet struct {
	Sandboxes
	runs    map[string]Route
	gateway *Gateway
}

type fleetRun struct {
	*scriptedAgent
	box *sandbox.Sandbox
}

func (r fleetRun) Sandbox() *sandbox.Sandbox { return r.box }

func newFleet(t *testing.T, limits Limits, scripts map[string]http.HandlerFunc) *fleet {
	f := &fleet{runs: map[string]Route{}}
	for id, script := range scripts {
		agent := &scriptedAgent{Server: httptest.NewServer(script), ctx: t.Context()}
		t.Cleanup(agent.Close)
		f.runs[id] = fleetRun{agent, &sandbox.Sandbox{ID: id, TeamID: id[:1]}}
	}
	f.gateway = New(Config{Sandboxes: f, Master: auth.NewMaster([32]byte{1}), Limits: limits})
	return f
}

func (f *fleet) Route(_ context.Context, id string, _ func(*sandbox.Sandbox) error) (Route, error) {
	return f.runs[id], nil
}

func (f *fleet) request(ctx context.Context, id, path, media, body string) *http.Request {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body))
	r.Header = http.Header{
		"E2b-Sandbox-Id": {id}, "E2b-Sandbox-Port": {"49983"}, "Content-Type": {media},
		accessHeader: {f.gateway.master.Token(auth.SandboxAccess, id)},
	}
	return r
}

func (f *fleet) serve(r *http.Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	f.gateway.Handler(nil).ServeHTTP(reply, r)
	return reply
}

// stuckCaller takes no more than a short reply, until its context ends.
type stuckCaller struct {
	*httptest.ResponseRecorder
	ctx     context.Context
	settled func()
}

func (s stuckCaller) Write(p []byte) (int, error) {
	if len(p) > smallReply {
		s.settled()
		<-s.ctx.Done()
		return 0, s.ctx.Err()
	}
	return len(p), nil
}

func enveloped(flags byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(message))), message...)
}

// replying answers every request alike.
func replying(media string, body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", media)
		_, _ = w.Write(body)
	}
}

func wire(message proto.Message) []byte {
	encoded, _ := proto.Marshal(message)
	return encoded
}

func liveHeap() int64 {
	var memory runtime.MemStats
	// The second collection empties the pools of buffers.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

func TestManyRequestsToABadAgentStayWithinItsShare(t *testing.T) {
	const (
		budget, callers = 192 << 20, 300
		unary, stream   = "application/proto", "application/connect+proto"
		envdStream      = "application/connect+json"
	)
	mebibyte := strings.Repeat("a", 1<<20)
	entries := bytes.Repeat(wire(&hutchv1.ListDirectoryResponse{Entries: []*hutchv1.Entry{{}}}), 2000)
	started := wire(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Started{Started: &hutchv1.ProcessStarted{}}})
	output := wire(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Output{Output: &hutchv1.Output{Data: []byte(mebibyte)}}})
	for name, c := range map[string]struct {
		path, media, body string
		// agent is nil for one that never answers.
		agent http.HandlerFunc
	}{
		"large replies": {statPath, "application/json", "{}",
			replying(unary, wire(&hutchv1.StatResponse{Entry: &hutchv1.Entry{Path: mebibyte}}))},
		"long listings": {"/filesystem.Filesystem/ListDir", "application/json", "{}",
			replying(stream, append(bytes.Repeat(enveloped(0, entries), 10), enveloped(2, []byte("{}"))...))},
		"large events": {"/process.Process/Start", envdStream, string(enveloped(0, []byte("{}"))),
			replying(stream, append(enveloped(0, started), enveloped(0, output)...))},
		"large requests": {statPath, "application/json", `{"path":"` + mebibyte + `"}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			settled := make(chan struct{}, 2*callers)
			if c.agent == nil {
				c.agent = func(_ http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					settled <- struct{}{}
					<-r.Context().Done()
				}
			}
			honest := replying(unary, wire(&hutchv1.StatResponse{Entry: &hutchv1.Entry{Path: mebibyte[:32<<10]}}))
			f := newFleet(t, Limits{MemoryBytes: budget}, map[string]http.HandlerFunc{"a-bad": c.agent, "a-good": honest, "b-good": honest})
			f.gateway.owners.patience = 0
			before := liveHeap()
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			var open sync.WaitGroup
			for range callers {
				open.Go(func() {
					settle := sync.OnceFunc(func() { settled <- struct{}{} })
					defer settle()
					f.gateway.Handler(nil).ServeHTTP(stuckCaller{httptest.NewRecorder(), ctx, settle}, f.request(ctx, "a-bad", c.path, c.media, c.body))
				})
			}
			for range callers {
				<-settled
			}
			held := liveHeap() - before
			t.Logf("%d MiB are held, and %d accounted for", held>>20, f.gateway.owners.pool.Used()>>20)
			if held > budget {
				t.Errorf("one sandbox holds more than the whole budget of %d MiB", budget>>20)
			}
			for _, id := range []string{"a-good", "b-good"} {
				if reply := f.serve(f.request(t.Context(), id, statPath, "application/json", "{}")); reply.Code != http.StatusOK {
					t.Errorf("%s got %d %s", id, reply.Code, reply.Body)
				}
			}
			leave()
			open.Wait()
			if used := f.gateway.owners.pool.Used(); used != 0 {
				t.Errorf("%d bytes were never given back", used)
			}
		})
	}
}

func TestAStreamMayBeLongerThanTheBudget(t *testing.T) {
	batch := enveloped(0, wire(&hutchv1.ListDirectoryResponse{Entries: []*hutchv1.Entry{{Path: strings.Repeat("a", 8<<10)}}}))
	listing := append(bytes.Repeat(batch, 1024), enveloped(2, []byte("{}"))...)
	f := newFleet(t, Limits{MemoryBytes: 4 << 20}, map[string]http.HandlerFunc{"a": replying("application/connect+proto", listing)})
	reply := f.serve(f.request(t.Context(), "a", hutchv1.FileServiceListDirectoryProcedure, "application/connect+proto", string(enveloped(0, nil))))
	if !bytes.Equal(reply.Body.Bytes(), listing) {
		t.Errorf("%d of %d bytes came, and then %q", reply.Body.Len(), len(listing), reply.Body.Bytes()[max(0, reply.Body.Len()-200):])
	}
}

func TestAStreamOfInputPaysForOneMessage(t *testing.T) {
	const message = 64 << 10
	stream := append(bytes.Repeat(enveloped(0, make([]byte, message)), 100), enveloped(0, nil)...)
	for path, want := range map[string]int64{"/process.Process/StreamInput": message, "/files/compose": 4 << 20} {
		memory := &account{budget: newBudget(1 << 30)}
		ctx := context.WithValue(t.Context(), callKey{}, &call{memory: memory})
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, path, io.MultiReader(bytes.NewReader(stream)))
		r.Header.Set("Content-Type", "application/connect+proto")
		meterRequest(r, 4<<20)
		if got, err := io.ReadAll(r.Body); err != nil || !bytes.Equal(got, stream) || memory.pool.Used() != want*requestByteWeight {
			t.Errorf("%s gave %d bytes and %v, and holds %d", path, len(got), err, memory.pool.Used())
		}
	}
}

func TestLargeListingsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := newBudget(512 << 20)
		var listings sync.WaitGroup
		for n := range 200 {
			listings.Go(func() {
				a := &account{budget: memory, sandbox: string(rune(n % 3)), open: new(atomic.Int64)}
				defer a.close()
				ctx := context.WithValue(t.Context(), callKey{}, &call{memory: a})
				kept := gather(ctx)
				defer kept.end()
				for batches := 1; batches <= 15; batches++ {
					err := a.hold(ctx, forMessage, replyWeight(64<<10))
					if err == nil {
						err = kept.hold(ctx, batches*64<<10, batches*700)
					}
					if err != nil {
						t.Errorf("batch %d: %v", batches, err)
						return
					}
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
		listings.Wait()
		if bytes, turns := memory.pool.Used(), memory.turns.pool.Used(); bytes != 0 || turns != 0 {
			t.Errorf("%d bytes and %d turns were never given back", bytes, turns)
		}
	})
}

func TestARequestWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := newBudget(1000)
		first, second := &account{budget: memory, open: new(atomic.Int64)}, &account{budget: memory}
		if first.hold(t.Context(), forReply, 500) != nil || connect.CodeOf(second.hold(t.Context(), forReply, 500)) != connect.CodeResourceExhausted {
			t.Fatal("there must be room for just one")
		}
		time.AfterFunc(budgetPatience/2, first.close)
		if err := second.hold(t.Context(), forReply, 500); err != nil {
			t.Errorf("room that came in time was not taken: %v", err)
		}
	})
}

func TestVisitorsDoNotLockTheOwnerOutOfAPort(t *testing.T) {
	asked := make(chan struct{})
	f := newFleet(t, Limits{Requests: 1}, map[string]http.HandlerFunc{"a": func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/wait" {
			close(asked)
			<-r.Context().Done()
		}
	}})
	visit := func(ctx context.Context, path string, withToken bool) int {
		r := f.request(ctx, "a", path, "", "")
		if r.Header.Set("E2b-Sandbox-Port", "80"); !withToken {
			r.Header.Del(accessHeader)
		}
		return f.serve(r).Code
	}
	go visit(t.Context(), "/wait", false)
	<-asked
	if visitor, owner := visit(t.Context(), "/", false), visit(t.Context(), "/", true); visitor != http.StatusTooManyRequests || owner != http.StatusOK {
		t.Errorf("with the ports full, a visitor got %d and the owner %d", visitor, owner)
	}
}

// outputByteWeight counts on this.
func TestProcessEventsHoldNoLists(t *testing.T) {
	var check func(protoreflect.MessageDescriptor)
	check = func(message protoreflect.MessageDescriptor) {
		for i := range message.Fields().Len() {
			if field := message.Fields().Get(i); field.Cardinality() == protoreflect.Repeated {
				t.Errorf("%s is a list", field.FullName())
			} else if field.Message() != nil {
				check(field.Message())
			}
		}
	}
	check(new(hutchv1.ProcessEvent).ProtoReflect().Descriptor())
}

// What is passed on is what the agent sent, and all of it unless a message is refused.
func FuzzStreamedReply(f *testing.F) {
	f.Add(append(enveloped(0, make([]byte, 2*smallReply)), enveloped(2, []byte("{}"))...))
	f.Add(append(enveloped(0, nil), 0, 0xff, 0, 0, 0))
	f.Fuzz(func(t *testing.T, sent []byte) {
		memory := &account{budget: newBudget(1 << 40)}
		ctx := context.WithValue(t.Context(), callKey{}, &call{memory: memory})
		reply := streamedReply(&replyBody{ReadCloser: io.NopCloser(iotest.HalfReader(bytes.NewReader(sent))), ctx: ctx}, false)
		got, err := io.ReadAll(iotest.OneByteReader(reply))
		if !bytes.HasPrefix(sent, got) || err == nil && len(got) != len(sent) || memory.pool.Used() > replyWeight(maxAgentMessage) {
			t.Errorf("%x gave %x and %v, and holds %d", sent, got, err, memory.pool.Used())
		}
	})
}
