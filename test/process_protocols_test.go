package test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"

	"hutch/internal/gen/envdprocess"
	"hutch/test/harness"
)

// sandboxClient sends RPCs to one sandbox, and notes how the replies came.
type sandboxClient struct {
	box       *harness.Sandbox
	token     string
	transport *http.Transport
	// seen has each HTTP version and encoding.
	seen sync.Map
}

func newSandboxClient(t *testing.T, box *harness.Sandbox, h2c bool) *sandboxClient {
	var protocols http.Protocols
	protocols.SetHTTP1(!h2c)
	protocols.SetUnencryptedHTTP2(h2c)
	c := &sandboxClient{box: box, token: box.Token, transport: &http.Transport{DialContext: box.Server.Dial, Protocols: &protocols}}
	t.Cleanup(c.transport.CloseIdleConnections)
	return c
}

func (c *sandboxClient) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set("E2b-Sandbox-Id", c.box.ID)
	r.Header.Set("E2b-Sandbox-Port", "49983")
	r.Header.Set("X-Access-Token", c.token)
	reply, err := c.transport.RoundTrip(r)
	if err == nil {
		c.seen.Store(reply.Proto, true)
		c.seen.Store(reply.Header.Get("Connect-Content-Encoding")+reply.Header.Get("Grpc-Encoding"), true)
	}
	return reply, err
}

func (c *sandboxClient) saw(value string) bool {
	_, ok := c.seen.Load(value)
	return ok
}

func wantCode(t *testing.T, what string, err error, want connect.Code) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != want {
		t.Errorf("%s gave %v, want %v", what, err, want)
	}
}

func TestProcessProtocols(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, nil)
	type choices = map[string][]connect.ClientOption
	for protocol, speak := range (choices{"connect": nil, "grpc": {connect.WithGRPC()}, "grpc-web": {connect.WithGRPCWeb()}}) {
		for codec, encode := range (choices{"binary": nil, "json": {connect.WithProtoJSON()}}) {
			for compression, compress := range (choices{"gzip": {connect.WithSendGzip()}, "plain": {connect.WithAcceptCompression("gzip", nil, nil)}}) {
				for _, version := range []string{"HTTP/1.1", "HTTP/2.0"} {
					name := strings.Join([]string{protocol, codec, compression, version[5:]}, ",")
					t.Run(name, func(t *testing.T) {
						client := newSandboxClient(t, box, version == "HTTP/2.0")
						processes := envdprocess.NewProcessClient(client, box.Server.URL, slices.Concat(speak, encode, compress)...)
						checkProcessCalls(t, processes, name)
						if !client.saw(version) || client.saw("gzip") != (compression == "gzip") {
							t.Error("the replies came in another HTTP version or encoding")
						}
						client.token = "wrong"
						_, err := processes.List(t.Context(), &envdprocess.ListRequest{})
						wantCode(t, "a wrong token", err, connect.CodeUnauthenticated)
					})
				}
			}
		}
	}
}

func envdTag(tag string) *envdprocess.ProcessSelector {
	return &envdprocess.ProcessSelector{Selector: &envdprocess.ProcessSelector_Tag{Tag: tag}}
}

func envdStdin(data []byte) *envdprocess.ProcessInput {
	return &envdprocess.ProcessInput{Input: &envdprocess.ProcessInput_Stdin{Stdin: data}}
}

// checkProcessCalls makes each kind of call: unary, client stream and server stream.
func checkProcessCalls(t *testing.T, processes envdprocess.ProcessClient, tag string) {
	ctx, selector := t.Context(), envdTag(tag)
	events, err := processes.Start(ctx, &envdprocess.StartRequest{Process: &envdprocess.ProcessConfig{Cmd: "cat"}, Tag: &tag})
	noError(t, err)
	if !events.Receive() || events.Msg().GetEvent().GetStart().GetPid() == 0 {
		t.Fatalf("the stream began with %v, %v", events.Msg(), events.Err())
	}

	_, err = processes.SendInput(ctx, &envdprocess.SendInputRequest{Process: selector, Input: envdStdin(make([]byte, 4<<20))})
	wantCode(t, "a message past the limit", err, connect.CodeResourceExhausted)

	data := make([]byte, 40_000)
	_, _ = rand.Read(data)
	_, err = processes.SendInput(ctx, &envdprocess.SendInputRequest{Process: selector, Input: envdStdin(data[:20_000])})
	noError(t, err)
	streamInput(ctx, t, processes, selector, data[20_000:])
	_, err = processes.CloseStdin(ctx, &envdprocess.CloseStdinRequest{Process: selector})
	noError(t, err)

	var output []byte
	var end *envdprocess.ProcessEvent_EndEvent
	for events.Receive() {
		output, end = append(output, events.Msg().GetEvent().GetData().GetStdout()...), events.Msg().GetEvent().GetEnd()
	}
	if events.Err() != nil || !bytes.Equal(output, data) || end.GetStatus() != "exit status 0" {
		t.Errorf("the stream gave %d bytes, %v and %v", len(output), end, events.Err())
	}
	_, err = processes.SendSignal(ctx, &envdprocess.SendSignalRequest{Process: selector, Signal: envdprocess.Signal_SIGNAL_SIGTERM})
	wantCode(t, "a signal after the end", err, connect.CodeNotFound)
}

func streamInput(ctx context.Context, t *testing.T, processes envdprocess.ProcessClient, selector *envdprocess.ProcessSelector, data []byte) {
	stream, err := processes.StreamInput(ctx)
	noError(t, err)
	start := &envdprocess.StreamInputRequest_StartEvent{Process: selector}
	noError(t, stream.Send(&envdprocess.StreamInputRequest{Event: &envdprocess.StreamInputRequest_Start{Start: start}}))
	for chunk := range slices.Chunk(data, 7000) {
		event := &envdprocess.StreamInputRequest_DataEvent{Input: envdStdin(chunk)}
		noError(t, stream.Send(&envdprocess.StreamInputRequest{Event: &envdprocess.StreamInputRequest_Data{Data: event}}))
	}
	_, err = stream.CloseAndReceive()
	noError(t, err)
}

// grpcurl is built on Google's gRPC, and shares no code with the server.
func TestProcessGrpcurl(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, nil)
	grpcurl := func(token, proto, method, request string) (string, error) {
		out, err := box.Server.Command(t, "grpcurl", "-plaintext", "-import-path", "spec", "-proto", proto,
			"-H", "E2b-Sandbox-Id: "+box.ID, "-H", "E2b-Sandbox-Port: 49983", "-H", "X-Access-Token: "+token,
			"-d", request, strings.TrimPrefix(box.Server.URL, "http://"), method).CombinedOutput()
		return strings.Join(strings.Fields(string(out)), ""), err
	}
	const envd, native = "envd/process.proto", "hutch/v1/process.proto"
	for _, call := range []struct {
		token, proto, method, request, want string
		fails                               bool
	}{
		{box.Token, envd, "process.Process/Start", `{"process": {"cmd": "echo", "args": ["hi"]}}`, `"stdout":"aGkK"`, false},
		{box.Token, native, "hutch.v1.ProcessService/Start", `{"config": {"program": "whoami", "user": "root"}}`, `"data":"cm9vdAo="`, false},
		{box.Token, native, "hutch.v1.ProcessService/GetProcess", `{"process": {"pid": 99999}}`, "Code:NotFound", true},
		{"wrong", envd, "process.Process/List", `{}`, "Code:Unauthenticated", true},
	} {
		if out, err := grpcurl(call.token, call.proto, call.method, call.request); !strings.Contains(out, call.want) || (err != nil) != call.fails {
			t.Errorf("%s gave %s and %v, want %s", call.method, out, err, call.want)
		}
	}
	box.Server.API(t, http.MethodDelete, "/sandboxes/"+box.ID, nil).Want(http.StatusNoContent)
	if out, _ := grpcurl(box.Token, envd, "process.Process/List", `{}`); !strings.Contains(out, "Code:Unavailable") {
		t.Errorf("a killed sandbox gave %s", out)
	}
}

func TestProcessKeepalive(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, nil)
	start, err := json.Marshal(harness.Object{"process": harness.Object{"cmd": "cat"}})
	noError(t, err)
	reply, err := box.Server.HTTP.Do(box.Request(t, http.MethodPost, "/process.Process/Start", harness.Frame(0, start),
		"Content-Type", "application/connect+json", "Keepalive-Ping-Interval", "1"))
	noError(t, err)
	defer reply.Body.Close()
	for _, want := range []string{"start", "keepalive", "keepalive"} {
		var header [5]byte
		_, err := io.ReadFull(reply.Body, header[:])
		noError(t, err)
		frame, err := io.ReadAll(io.LimitReader(reply.Body, int64(header[4])))
		if !bytes.Contains(frame, fmt.Appendf(nil, "%q", want)) {
			t.Fatalf("got %s and %v, want %s", frame, err, want)
		}
	}
}
