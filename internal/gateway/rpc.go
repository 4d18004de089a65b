package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/klauspost/compress/gzip"
)

const (
	maxAgentMessage = 16 << 20
	// maxAgentError leaves room for two whole paths.
	maxAgentError = 10 << 10
	// minCompressed is the size below which gzip saves no packet.
	minCompressed = 1 << 10
)

// agentOptions are for every client of an agent. Nothing is compressed: a guest's
// time is dear, and its archives are not to be unpacked.
var agentOptions = connect.WithClientOptions(
	connect.WithAcceptCompression("gzip", nil, nil),
	connect.WithReadMaxBytes(maxAgentMessage),
	connect.WithCodec(agentCodec{}),
)

// rpcOptions are for every service that the gateway serves.
func rpcOptions(maxMessage int64) connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithReadMaxBytes(int(maxMessage)),
		connect.WithCodec(jsonCodec{}),
		connect.WithCompression("gzip",
			func() connect.Decompressor { return &boundedGunzip{limit: maxMessage} },
			func() connect.Compressor { return newGzipWriter(io.Discard) }),
		connect.WithCompressMinBytes(minCompressed),
		connect.WithInterceptors(safeErrors{}),
	)
}

// mountService refuses a message by its declared length. Connect would read all of
// it first, only to report its size.
func (g *Gateway) mountService(path string, service http.Handler) {
	limit := g.limits.MessageBytes
	tooLarge := fmt.Errorf("the message is larger than the limit of %d bytes", limit)
	g.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.ContentLength >= 0 && r.ContentLength <= limit:
			service.ServeHTTP(w, r)
		case isEnveloped(r):
			serveEnveloped(w, r, service, limit, exhausted(tooLarge))
		case r.ContentLength < 0:
			r.Body = http.MaxBytesReader(nil, r.Body, limit)
			service.ServeHTTP(w, r)
		default:
			answerEarly(w, r, func() {
				writeJSON(w, http.StatusTooManyRequests, map[string]any{"code": connect.CodeResourceExhausted, "message": tooLarge.Error()})
			})
		}
	})
}

func serveEnveloped(w http.ResponseWriter, r *http.Request, service http.Handler, limit int64, refusal error) {
	dropRest := func() {}
	limited := *r
	// Connect closes the body, which would wait for more of it.
	limited.Body = &envelopes{ReadCloser: io.NopCloser(r.Body), admit: func(_ byte, size int64) error {
		if size <= limit {
			return nil
		}
		dropRest = beginEarlyAnswer(w, r)
		return refusal
	}}
	service.ServeHTTP(w, &limited)
	dropRest()
}

// newGzipWriter uses the level that keeps up with a local network.
func newGzipWriter(w io.Writer) *gzip.Writer {
	compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // fails only for an unknown level
	return compressor
}

// boundedGunzip stops at the limit. Connect would unpack all of a bomb, only to
// report its size.
type boundedGunzip struct {
	gzip        gzip.Reader
	limit, read int64
}

func (g *boundedGunzip) Reset(r io.Reader) error {
	g.read = 0
	return g.gzip.Reset(r)
}

func (g *boundedGunzip) Read(p []byte) (int, error) {
	n, err := g.gzip.Read(p)
	if g.read += int64(n); g.read > g.limit {
		return 0, exhausted(fmt.Errorf("the message is larger than the limit of %d bytes once it is decompressed", g.limit))
	}
	return n, err
}

func (g *boundedGunzip) Close() error { return g.gzip.Close() }

// fromAgent keeps an error's code and a bounded message, and drops the headers and
// details that the agent sent with it. An error with no code is a broken link.
func fromAgent(err error) *connect.Error {
	code, message := connect.CodeUnavailable, "the sandbox did not answer: "+err.Error()
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		code, message = coded.Code(), coded.Message()
	} else if errors.Is(err, context.DeadlineExceeded) {
		code, message = connect.CodeDeadlineExceeded, err.Error()
	} else if errors.Is(err, context.Canceled) {
		code, message = connect.CodeCanceled, err.Error()
	}
	message = strings.ToValidUTF8(message[:min(len(message), maxAgentError)], "\uFFFD")
	return connect.NewError(code, errors.New(message))
}

// safeErrors lets handlers return the agent's errors as they are.
type safeErrors struct{}

func (safeErrors) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		reply, err := next(ctx, request)
		if err != nil {
			return nil, fromAgent(err)
		}
		return reply, nil
	}
}

func (safeErrors) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		if err := next(ctx, conn); err != nil {
			return fromAgent(err)
		}
		return nil
	}
}

func (safeErrors) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
