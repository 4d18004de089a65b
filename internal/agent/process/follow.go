package process

import (
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"

	"hutch/internal/agent/output"
	"hutch/internal/gen/hutchv1"
)

var channelNames = [...]hutchv1.OutputChannel{
	output.Stdout: hutchv1.OutputChannel_OUTPUT_CHANNEL_STDOUT,
	output.Stderr: hutchv1.OutputChannel_OUTPUT_CHANNEL_STDERR,
}

// follow streams the process that attach binds to the key's call. The new reader
// replaces that of the key's previous stream, whose link may be dead unnoticed.
func (s *service) follow(ctx context.Context, key string, stream *eventStream, attach func(*call) (*output.Reader, error)) error {
	c, err := s.table.openCall(key)
	if err != nil {
		return err
	}
	defer s.table.closeCall(c)

	var p *process
	var reader *output.Reader
	err = c.inTurn(ctx, func() error {
		first := c.process == nil
		if reader, err = attach(c); err != nil {
			return readFailure(err)
		}
		if first {
			c.from = reader.From
		}
		if c.detach != nil {
			c.detach()
		}
		p, c.detach = c.process, reader.Close
		return nil
	})
	if err != nil {
		return err
	}
	defer reader.Close()
	defer context.AfterFunc(ctx, reader.Close)()
	return sendEvents(p, reader, stream)
}

func sendEvents(p *process, reader *output.Reader, stream *eventStream) error {
	started := &hutchv1.ProcessStarted{Pid: uint32(p.pid), Terminal: p.terminal, From: offsets(reader.From), Unrunnable: p.unrunnable}
	err := stream.Send(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Started{Started: started}})
	for err == nil {
		var chunk output.Chunk
		chunk, err = reader.Next()
		if errors.Is(err, io.EOF) {
			return stream.Send(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Exit{Exit: p.info().GetExit()}})
		}
		if err != nil {
			return readFailure(err)
		}
		data := &hutchv1.Output{Channel: channelNames[chunk.Channel], Offset: chunk.Offset, Data: chunk.Data}
		err = stream.Send(&hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Output{Output: data}})
	}
	return err
}

func readFailure(err error) error {
	var loss *output.LossError
	switch {
	case errors.As(err, &loss):
		return connect.NewError(connect.CodeDataLoss, err)
	case errors.Is(err, output.ErrPastEnd):
		return connect.NewError(connect.CodeOutOfRange, err)
	case errors.Is(err, output.ErrDetached):
		return connect.NewError(connect.CodeCanceled, err)
	default:
		return err
	}
}

func offsets(at output.Offsets) *hutchv1.Offsets {
	return &hutchv1.Offsets{Stdout: at[output.Stdout], Stderr: at[output.Stderr]}
}
