// Package process serves the native process API inside a guest.
//
// Lock order: a call's turn, table.mu, process.mu, then the output store.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/agent/account"
	"hutch/internal/agent/output"
	"hutch/internal/gen/hutchv1"
)

const lastSignal = 64

type eventStream = connect.ServerStream[hutchv1.ProcessEvent]

type service struct {
	accounts *account.Directory
	output   *output.Store
	table    *table
}

// Mount adds the service to mux.
func Mount(mux *http.ServeMux, accounts *account.Directory, options ...connect.HandlerOption) {
	path, handler := hutchv1.NewProcessServiceHandler(&service{accounts, output.NewStore(), newTable()}, options...)
	mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		r.Body = wholeBody{r.Body}
		handler.ServeHTTP(w, r)
	})
}

// wholeBody drops the connection of a request that was cut short. An error in
// reply would pass for a refusal, and the caller would not try again.
type wholeBody struct {
	io.ReadCloser
}

func (b wholeBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func (s *service) Start(ctx context.Context, req *hutchv1.StartRequest, stream *eventStream) error {
	return s.follow(ctx, req.GetKey(), stream, func(c *call) (*output.Reader, error) {
		if c.process != nil {
			return c.process.log.Attach(&c.from)
		}
		p, err := s.spawn(req)
		if err != nil {
			return nil, err
		}
		c.process = p
		s.table.add(p)
		// The reader comes first, so that it misses nothing.
		defer p.run(req.GetTimeoutMs(), s.table.scheduleSweep)
		return p.log.Attach(nil)
	})
}

func (s *service) Attach(ctx context.Context, req *hutchv1.AttachRequest, stream *eventStream) error {
	return s.follow(ctx, req.GetKey(), stream, func(c *call) (*output.Reader, error) {
		var from *output.Offsets
		if asked := req.GetFrom(); asked != nil {
			from = &output.Offsets{asked.GetStdout(), asked.GetStderr()}
		} else if c.process != nil {
			from = &c.from
		}
		if err := s.table.bind(c, req.GetProcess(), lingering); err != nil {
			return nil, err
		}
		return c.process.log.Attach(from)
	})
}

func (s *service) GetProcess(_ context.Context, req *hutchv1.GetProcessRequest) (*hutchv1.ProcessInfo, error) {
	p, err := s.table.find(req.GetProcess(), lingering)
	if err != nil {
		return nil, err
	}
	return p.info(), nil
}

func (s *service) ListProcesses(context.Context, *hutchv1.ListProcessesRequest) (*hutchv1.ListProcessesResponse, error) {
	list := &hutchv1.ListProcessesResponse{}
	for _, p := range s.table.running() {
		list.Processes = append(list.Processes, p.info())
	}
	return list, nil
}

func (s *service) WriteInput(ctx context.Context, req *hutchv1.WriteInputRequest) (*hutchv1.WriteInputResponse, error) {
	var reached uint64
	err := s.table.withCall(ctx, req.GetKey(), func(c *call) error {
		if c.process == nil {
			c.reached = req.GetOffset()
		}
		if err := s.table.bind(c, req.GetProcess(), running); err != nil {
			return err
		}
		if req.GetOffset() > c.reached {
			return failure(connect.CodeOutOfRange, "the input has reached offset %d, not %d", c.reached, req.GetOffset())
		}
		if req.Terminal != nil && req.GetTerminal() != c.process.terminal {
			return c.process.wrongKind()
		}
		data := req.GetData()
		n, err := c.process.writeInput(data[min(uint64(len(data)), c.reached-req.GetOffset()):])
		c.reached += uint64(n)
		reached = c.reached
		return err
	})
	return &hutchv1.WriteInputResponse{Offset: reached}, err
}

func (s *service) CloseInput(ctx context.Context, req *hutchv1.CloseInputRequest) (*hutchv1.CloseInputResponse, error) {
	return &hutchv1.CloseInputResponse{}, s.once(ctx, req.GetKey(), req.GetProcess(), (*process).closeInput)
}

func (s *service) Signal(ctx context.Context, req *hutchv1.SignalRequest) (*hutchv1.SignalResponse, error) {
	if req.GetSignal() < 1 || req.GetSignal() > lastSignal {
		return nil, failure(connect.CodeInvalidArgument, "there is no signal %d", req.GetSignal())
	}
	return &hutchv1.SignalResponse{}, s.once(ctx, req.GetKey(), req.GetProcess(), func(p *process) error {
		return p.signal(ctx, syscall.Signal(req.GetSignal()))
	})
}

func (s *service) Resize(_ context.Context, req *hutchv1.ResizeRequest) (*hutchv1.ResizeResponse, error) {
	p, err := s.table.find(req.GetProcess(), running)
	if err != nil {
		return nil, err
	}
	return &hutchv1.ResizeResponse{}, p.resize(req.GetSize())
}

// once acts on a running process, unless an earlier call with the key did.
func (s *service) once(ctx context.Context, key string, selector *hutchv1.ProcessSelector, act func(*process) error) error {
	return s.table.withCall(ctx, key, func(c *call) error {
		if c.process != nil {
			return nil
		}
		p, err := s.table.find(selector, running)
		if err == nil {
			err = act(p)
		}
		if err == nil {
			c.process = p
		}
		return err
	})
}

func failure(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}
