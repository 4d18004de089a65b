package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"

	"connectrpc.com/connect"

	"hutch/internal/gen/envdfiles"
	"hutch/internal/gen/hutchv1"
)

// chunkSize is how much of a file is held at once, and the most that an agent takes.
const chunkSize = 256 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

func (g *Gateway) mountFiles() {
	g.mountService(hutchv1.NewFileServiceHandler(nativeFiles{}, g.rpcOptions))
	g.mountService(envdfiles.NewFilesystemHandler(envdFiles{}, g.rpcOptions))
	g.mux.Handle("GET /files", plainRoute(serveDownload))
	g.mux.Handle("GET /v1/files", plainRoute(serveDownload))
	g.mux.Handle("POST /files", uploadRoute(g.serveUpload))
	g.mux.Handle("PUT /v1/files", uploadRoute(g.serveNativeUpload))
	g.mux.Handle("POST /files/compose", plainRoute(g.serveCompose))
}

// A plainRoute answers its error, if it returns one, as JSON.
type plainRoute func(http.ResponseWriter, *http.Request) error

func (serve plainRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := serve(w, r); err != nil {
		writeError(w, err)
	}
}

// fileOf gives the account and the path that a transfer names.
func fileOf(r *http.Request) (user, path string, err error) {
	// URL.Query would drop a malformed path, and another file would be meant.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return "", "", failure(http.StatusBadRequest, "the query is malformed: %.200v", err)
	}
	if r.URL.Path == "/files" {
		return cmp.Or(userOf(r.Context()), query.Get("username")), query.Get("path"), nil
	}
	return cmp.Or(query.Get("user"), userOf(r.Context())), query.Get("path"), nil
}

// agentError reads the reason from a plain HTTP reply that refuses a request.
func agentError(reply *http.Response) error {
	var body struct {
		Code    connect.Code
		Message string
	}
	if json.NewDecoder(reply.Body).Decode(&body) != nil {
		return connect.NewError(connect.CodeInternal, errors.New("the sandbox answered "+http.StatusText(reply.StatusCode)))
	}
	return connect.NewError(body.Code, errors.New(body.Message))
}

// askAgent makes a plain HTTP request whose reply is small.
func askAgent(ctx context.Context, method, path string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, agentURL+path, body)
	if err != nil {
		return nil, err
	}
	reply, err := linkOf(ctx).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, agentError(reply)
	}
	return io.ReadAll(reply.Body)
}

func filesOf(ctx context.Context) hutchv1.FileServiceClient {
	return hutchv1.NewFileServiceClient(linkOf(ctx), agentURL, agentOptions)
}

// nativeFiles is the agent's own service, with the account of basic auth as the default.
type nativeFiles struct{}

func (nativeFiles) Stat(ctx context.Context, req *hutchv1.StatRequest) (*hutchv1.StatResponse, error) {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	return filesOf(ctx).Stat(ctx, req)
}

func (nativeFiles) MakeDirectory(ctx context.Context, req *hutchv1.MakeDirectoryRequest) (*hutchv1.MakeDirectoryResponse, error) {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	return filesOf(ctx).MakeDirectory(ctx, req)
}

func (nativeFiles) Move(ctx context.Context, req *hutchv1.MoveRequest) (*hutchv1.MoveResponse, error) {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	return filesOf(ctx).Move(ctx, req)
}

func (nativeFiles) Remove(ctx context.Context, req *hutchv1.RemoveRequest) (*hutchv1.RemoveResponse, error) {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	return filesOf(ctx).Remove(ctx, req)
}

func (nativeFiles) Compose(ctx context.Context, req *hutchv1.ComposeRequest) (*hutchv1.ComposeResponse, error) {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	return filesOf(ctx).Compose(ctx, req)
}

func (nativeFiles) ListDirectory(ctx context.Context, req *hutchv1.ListDirectoryRequest, stream *connect.ServerStream[hutchv1.ListDirectoryResponse]) error {
	return listDirectory(ctx, req, stream.Send)
}

func listDirectory(ctx context.Context, req *hutchv1.ListDirectoryRequest, send func(*hutchv1.ListDirectoryResponse) error) error {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	return relay(ctx, filesOf(ctx).ListDirectory, req, send)
}

func (nativeFiles) Watch(ctx context.Context, req *hutchv1.WatchRequest, stream *connect.ServerStream[hutchv1.WatchResponse]) error {
	return watch(ctx, req, stream.Send)
}

// relay sends on each message of a stream from the agent.
func relay[Req, Res any](ctx context.Context, open func(context.Context, *Req) (*connect.ServerStreamForClient[Res], error), req *Req, send func(*Res) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := open(ctx, req)
	if err != nil {
		return err
	}
	defer stream.Close()
	for stream.Receive() {
		if err := send(stream.Msg()); err != nil {
			// Close would otherwise read on to the end.
			cancel()
			return err
		}
	}
	return stream.Err()
}

func (nativeFiles) CreateWatcher(ctx context.Context, req *hutchv1.WatchRequest) (*hutchv1.CreateWatcherResponse, error) {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	return filesOf(ctx).CreateWatcher(ctx, req)
}

func (nativeFiles) PollWatcher(ctx context.Context, req *hutchv1.PollWatcherRequest) (*hutchv1.PollWatcherResponse, error) {
	return poll(ctx, req.GetWatcherId())
}

func (nativeFiles) RemoveWatcher(ctx context.Context, req *hutchv1.RemoveWatcherRequest) (*hutchv1.RemoveWatcherResponse, error) {
	return filesOf(ctx).RemoveWatcher(ctx, req)
}
