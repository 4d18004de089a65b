package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/envdprocess"
	"hutch/internal/gen/hutchv1"
)

// maxEnvdChunk is the most output that goes into one of E2B's events.
const maxEnvdChunk = 64 << 10

// envdProcesses translates E2B's process service into the native one.
type envdProcesses struct {
	native nativeProcesses
}

func (envdProcesses) Start(ctx context.Context, req *envdprocess.StartRequest, stream *connect.ServerStream[envdprocess.StartResponse]) error {
	config := req.GetProcess()
	start := &hutchv1.StartRequest{
		Config: &hutchv1.ProcessConfig{Program: config.GetCmd(), Args: config.GetArgs(), Env: config.GetEnvs(), Tag: req.Tag},
		Stdin:  req.Stdin == nil || req.GetStdin(),
	}
	if config != nil {
		start.Config.Cwd = config.Cwd
	}
	if req.GetPty() != nil {
		start.Terminal = terminalSize(req.GetPty())
	}
	if deadline, ok := ctx.Deadline(); ok {
		start.TimeoutMs = uint64(max(0, time.Until(deadline).Milliseconds()) + 1)
	}
	events := envdEvents{ownsDeadline: true, send: func(event *envdprocess.ProcessEvent) error {
		return stream.Send(&envdprocess.StartResponse{Event: event})
	}}
	return startProcess(ctx, start, events.translate)
}

func (envdProcesses) Connect(ctx context.Context, req *envdprocess.ConnectRequest, stream *connect.ServerStream[envdprocess.ConnectResponse]) error {
	events := envdEvents{send: func(event *envdprocess.ProcessEvent) error {
		return stream.Send(&envdprocess.ConnectResponse{Event: event})
	}}
	return attachProcess(ctx, &hutchv1.AttachRequest{Process: processSelector(req.GetProcess())}, events.translate)
}

func (e envdProcesses) List(ctx context.Context, _ *envdprocess.ListRequest) (*envdprocess.ListResponse, error) {
	native, err := e.native.ListProcesses(ctx, &hutchv1.ListProcessesRequest{})
	list := &envdprocess.ListResponse{}
	for _, process := range native.GetProcesses() {
		if config := process.GetConfig(); config != nil {
			list.Processes = append(list.Processes, &envdprocess.ProcessInfo{
				Config: &envdprocess.ProcessConfig{Cmd: config.GetProgram(), Args: config.GetArgs(), Envs: config.GetEnv(), Cwd: config.Cwd},
				Pid:    process.GetPid(),
				Tag:    config.Tag,
			})
		}
	}
	return list, err
}

func (e envdProcesses) SendInput(ctx context.Context, req *envdprocess.SendInputRequest) (*envdprocess.SendInputResponse, error) {
	return &envdprocess.SendInputResponse{}, e.write(ctx, &hutchv1.WriteInputRequest{Process: processSelector(req.GetProcess())}, req.GetInput())
}

func (e envdProcesses) StreamInput(ctx context.Context, stream *connect.ClientStream[envdprocess.StreamInputRequest]) (*envdprocess.StreamInputResponse, error) {
	var run *hutchv1.WriteInputRequest
	for stream.Receive() {
		var err error
		switch start, data := stream.Msg().GetStart(), stream.Msg().GetData(); {
		case start != nil:
			run, err = e.beginInput(ctx, processSelector(start.GetProcess()))
		case data != nil && run == nil:
			err = connect.NewError(connect.CodeInvalidArgument, errors.New("the stream must begin with a start event"))
		case data != nil:
			err = e.write(ctx, run, data.GetInput())
		}
		if err != nil {
			return nil, err
		}
	}
	return &envdprocess.StreamInputResponse{}, stream.Err()
}

// beginInput settles on a pid, because a tag may come to mean another process.
func (e envdProcesses) beginInput(ctx context.Context, selector *hutchv1.ProcessSelector) (*hutchv1.WriteInputRequest, error) {
	info, err := e.native.GetProcess(ctx, &hutchv1.GetProcessRequest{Process: selector})
	return &hutchv1.WriteInputRequest{Process: pidSelector(info.GetPid())}, err
}

// write adds to a run of input.
func (e envdProcesses) write(ctx context.Context, run *hutchv1.WriteInputRequest, input *envdprocess.ProcessInput) error {
	switch input := input.GetInput().(type) {
	case *envdprocess.ProcessInput_Stdin:
		run.Data, run.Terminal = input.Stdin, new(false)
	case *envdprocess.ProcessInput_Pty:
		run.Data, run.Terminal = input.Pty, new(true)
	default:
		return connect.NewError(connect.CodeInvalidArgument, errors.New("the input must be stdin or pty"))
	}
	res, err := e.native.WriteInput(ctx, run)
	run.Offset = res.GetOffset()
	return unfitAs(connect.CodeInternal, err)
}

func (e envdProcesses) CloseStdin(ctx context.Context, req *envdprocess.CloseStdinRequest) (*envdprocess.CloseStdinResponse, error) {
	_, err := e.native.CloseInput(ctx, &hutchv1.CloseInputRequest{Process: processSelector(req.GetProcess())})
	return &envdprocess.CloseStdinResponse{}, unfitAs(connect.CodeUnknown, err)
}

func (e envdProcesses) SendSignal(ctx context.Context, req *envdprocess.SendSignalRequest) (*envdprocess.SendSignalResponse, error) {
	signal := req.GetSignal()
	if signal != envdprocess.Signal_SIGNAL_SIGKILL && signal != envdprocess.Signal_SIGNAL_SIGTERM {
		return nil, connect.NewError(connect.CodeUnimplemented,
			fmt.Errorf("signal %v is neither SIGNAL_SIGKILL nor SIGNAL_SIGTERM; hutch.v1.ProcessService sends any", signal))
	}
	_, err := e.native.Signal(ctx, &hutchv1.SignalRequest{Process: processSelector(req.GetProcess()), Signal: int32(signal)})
	return &envdprocess.SendSignalResponse{}, err
}

func (e envdProcesses) Update(ctx context.Context, req *envdprocess.UpdateRequest) (*envdprocess.UpdateResponse, error) {
	var err error
	if selector := processSelector(req.GetProcess()); req.GetPty() == nil {
		_, err = e.native.GetProcess(ctx, &hutchv1.GetProcessRequest{Process: selector})
	} else {
		_, err = e.native.Resize(ctx, &hutchv1.ResizeRequest{Process: selector, Size: terminalSize(req.GetPty())})
	}
	return &envdprocess.UpdateResponse{}, unfitAs(connect.CodeInternal, err)
}

// unfitAs gives E2B's code to a call that does not fit its process.
func unfitAs(code connect.Code, err error) error {
	if connect.CodeOf(err) == connect.CodeFailedPrecondition {
		return connect.NewError(code, errors.New(fromAgent(err).Message()))
	}
	return err
}

func processSelector(selector *envdprocess.ProcessSelector) *hutchv1.ProcessSelector {
	switch selector := selector.GetSelector().(type) {
	case *envdprocess.ProcessSelector_Pid:
		return pidSelector(selector.Pid)
	case *envdprocess.ProcessSelector_Tag:
		return &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Tag{Tag: selector.Tag}}
	default:
		return nil
	}
}

func pidSelector(pid uint32) *hutchv1.ProcessSelector {
	return &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Pid{Pid: pid}}
}

func terminalSize(pty *envdprocess.PTY) *hutchv1.TerminalSize {
	return &hutchv1.TerminalSize{Cols: pty.GetSize().GetCols(), Rows: pty.GetSize().GetRows()}
}

// envdEvents translates the events of one stream.
type envdEvents struct {
	send func(*envdprocess.ProcessEvent) error
	// ownsDeadline is set if the process's timeout is this stream's deadline.
	ownsDeadline bool
	terminal     bool
}

func (e *envdEvents) translate(native *hutchv1.ProcessEvent) error {
	var event envdprocess.ProcessEvent
	switch native := native.GetEvent().(type) {
	case *hutchv1.ProcessEvent_Started:
		e.terminal = native.Started.GetTerminal()
		event.Event = &envdprocess.ProcessEvent_Start{Start: &envdprocess.ProcessEvent_StartEvent{Pid: native.Started.GetPid()}}
	case *hutchv1.ProcessEvent_Output:
		return e.sendOutput(native.Output)
	case *hutchv1.ProcessEvent_Exit:
		if e.ownsDeadline && native.Exit.GetTimedOut() {
			return context.DeadlineExceeded
		}
		event.Event = &envdprocess.ProcessEvent_End{End: endEvent(native.Exit)}
	default:
		event.Event = &envdprocess.ProcessEvent_Keepalive{Keepalive: &envdprocess.ProcessEvent_KeepAlive{}}
	}
	return e.send(&event)
}

func (e *envdEvents) sendOutput(output *hutchv1.Output) error {
	for chunk := range slices.Chunk(output.GetData(), maxEnvdChunk) {
		var data envdprocess.ProcessEvent_DataEvent
		switch {
		case e.terminal:
			data.Output = &envdprocess.ProcessEvent_DataEvent_Pty{Pty: chunk}
		case output.GetChannel() == hutchv1.OutputChannel_OUTPUT_CHANNEL_STDERR:
			data.Output = &envdprocess.ProcessEvent_DataEvent_Stderr{Stderr: chunk}
		default:
			data.Output = &envdprocess.ProcessEvent_DataEvent_Stdout{Stdout: chunk}
		}
		if err := e.send(&envdprocess.ProcessEvent{Event: &envdprocess.ProcessEvent_Data{Data: &data}}); err != nil {
			return err
		}
	}
	return nil
}

// endEvent words a status as Go's os package does, because E2B's CLI matches that.
func endEvent(exit *hutchv1.Exit) *envdprocess.ProcessEvent_EndEvent {
	end := &envdprocess.ProcessEvent_EndEvent{ExitCode: exit.GetCode(), Exited: true, Status: fmt.Sprint("exit status ", exit.GetCode())}
	if exit.GetSignal() != 0 {
		end.Exited, end.Status = false, "signal: "+syscall.Signal(exit.GetSignal()).String()
	}
	if end.GetExitCode() != 0 {
		end.Error = &end.Status
	}
	return end
}
