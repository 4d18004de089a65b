package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/clock"
	"hutch/internal/gen/hutchv1"
	"hutch/internal/gen/sandboxesapi"
)

const (
	apiPort    = "49983"
	maxMessage = 16 << 20
	// outageLimit covers a restart of the server, and ends before a call's key is forgotten.
	outageLimit = 90 * time.Second
)

var (
	errGone   = errors.New("is gone: it was killed, or its timeout passed")
	errPaused = errors.New("is paused: `hutch resume` starts it again")
)

// Sandbox is a handle on a sandbox, running or paused.
type Sandbox struct {
	ID string

	client    *Client
	url       string
	token     string
	processes hutchv1.ProcessServiceClient
	files     hutchv1.FileServiceClient
}

func (c *Client) sandbox(id, token string) *Sandbox {
	s := &Sandbox{ID: id, client: c, url: cmp.Or(c.SandboxURL, c.URL), token: token}
	options := connect.WithClientOptions(connect.WithAcceptCompression("gzip", nil, nil), connect.WithReadMaxBytes(maxMessage))
	s.processes = hutchv1.NewProcessServiceClient(routed{s}, s.url, options)
	s.files = hutchv1.NewFileServiceClient(routed{s}, s.url, options)
	return s
}

// routed sends Connect's requests to a sandbox.
type routed struct{ sandbox *Sandbox }

func (r routed) Do(request *http.Request) (*http.Response, error) {
	r.sandbox.address(request)
	return r.sandbox.client.Transport.RoundTrip(request)
}

func (s *Sandbox) address(request *http.Request) {
	request.Header.Set("E2b-Sandbox-Id", s.ID)
	request.Header.Set("E2b-Sandbox-Port", apiPort)
	request.Header.Set("X-Access-Token", s.token)
	request.Header.Set("Accept-Encoding", "identity")
	// Proxies commonly cut a stream that is silent for a minute.
	request.Header.Set("Keepalive-Ping-Interval", "25")
}

// request prepares a call to one of the native API's plain routes.
func (s *Sandbox) request(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path+"?"+query.Encode(), body)
	if err == nil {
		s.address(request)
	}
	return request, err
}

// An outage is a run of failures to reach a sandbox.
type outage struct {
	began time.Time
	pause time.Duration
	// paused is set if the sandbox was found paused after the last failure.
	paused bool
}

// outlast returns nil once it is time to repeat the call that failed with err,
// and otherwise the error to report.
func (s *Sandbox) outlast(ctx context.Context, o *outage, err error) error {
	failure, ok := errors.AsType[*connect.Error](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !ok:
		return err
	case connect.IsWireError(err) && failure.Code() != connect.CodeUnavailable:
		return answer{failure}
	case o.began.IsZero():
		o.began, o.pause = time.Now(), 10*time.Millisecond
	case time.Since(o.began) > outageLimit:
		return fmt.Errorf("sandbox %s has been out of reach for %s: %w", s.ID, outageLimit, answer{failure})
	}
	found, err := s.client.describe(ctx, s.ID)
	paused := err == nil && found.State == sandboxesapi.StatePaused
	switch {
	case Refused(err, http.StatusNotFound):
		return fmt.Errorf("sandbox %s %w", s.ID, errGone)
	case Refused(err, http.StatusUnauthorized):
		return err
	// One more try wakes a sandbox that the server paused for its own reasons. With
	// auto-resume, it would undo a pause that someone asked for.
	case paused && (o.paused || found.Lifecycle != nil && found.Lifecycle.AutoResume):
		return fmt.Errorf("sandbox %s %w", s.ID, errPaused)
	}
	o.paused, o.pause = paused, min(2*o.pause, time.Second)
	return clock.Sleep(ctx, o.pause)
}

// persist makes a call that is safe to repeat, through an outage.
func persist[Req, Res any](ctx context.Context, s *Sandbox, call func(context.Context, *Req) (*Res, error), request *Req) (*Res, error) {
	for o := new(outage); ; {
		reply, err := call(ctx, request)
		if err == nil {
			return reply, nil
		}
		if err := s.outlast(ctx, o, err); err != nil {
			return nil, err
		}
	}
}

// answer is a sandbox's error, worded without its code.
type answer struct{ cause *connect.Error }

func (a answer) Error() string { return a.cause.Message() }
func (a answer) Unwrap() error { return a.cause }

// explain replaces the error of a call that cannot be repeated, if the cause is
// that the sandbox is not running.
func (s *Sandbox) explain(ctx context.Context, failure error) error {
	found, err := s.client.describe(ctx, s.ID)
	switch {
	case Refused(err, http.StatusNotFound):
		return fmt.Errorf("sandbox %s %w", s.ID, errGone)
	case err == nil && found.State == sandboxesapi.StatePaused:
		return fmt.Errorf("sandbox %s %w", s.ID, errPaused)
	}
	return failure
}
