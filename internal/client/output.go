package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strconv"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
)

// tailSize is half of what a sandbox keeps of a channel, so that a process which
// is still printing does not push the first byte out before it is asked for.
const tailSize = 512 << 10

var (
	errCut    = connect.NewError(connect.CodeUnavailable, errors.New("the stream ended before the process did"))
	errEnough = errors.New("no more output is wanted")
)

// A reader writes out a process's output, each byte once, from as many streams as it takes.
type reader struct {
	sandbox *Sandbox
	key     string
	// start is sent, unless the process is known.
	start   *hutchv1.StartRequest
	process *hutchv1.ProcessSelector
	at      *hutchv1.Offsets
	// unrunnable means that the output is only the reason why the program did not start.
	unrunnable bool

	stdout, stderr io.Writer
	// progress is called after each event but the exit. An error ends the reading.
	progress func() error
	outage   outage
}

func (r *reader) read(ctx context.Context) (*hutchv1.Exit, error) {
	for {
		exit, err := r.attempt(ctx)
		if err == nil {
			return exit, nil
		}
		if err := r.sandbox.outlast(ctx, &r.outage, err); err != nil {
			return nil, err
		}
	}
}

func (r *reader) attempt(ctx context.Context) (_ *hutchv1.Exit, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var events *connect.ServerStreamForClient[hutchv1.ProcessEvent]
	if r.process == nil {
		events, err = r.sandbox.processes.Start(ctx, r.start)
	} else {
		events, err = r.sandbox.processes.Attach(ctx, &hutchv1.AttachRequest{Process: r.process, From: r.at, Key: r.key})
	}
	if err != nil {
		return nil, err
	}
	defer events.Close()
	// Close would otherwise read on to the end.
	defer cancel()
	for events.Receive() {
		r.outage = outage{}
		if exit := events.Msg().GetExit(); exit != nil {
			return exit, nil
		}
		if err := r.take(events.Msg()); err != nil {
			return nil, err
		}
	}
	// Nobody else has the key, so what took this stream's place is a stale one of ours.
	if events.Err() != nil && connect.CodeOf(events.Err()) != connect.CodeAborted {
		return nil, events.Err()
	}
	return nil, errCut
}

func (r *reader) take(event *hutchv1.ProcessEvent) error {
	if started := event.GetStarted(); started != nil && r.process == nil {
		r.process, r.at, r.unrunnable = byPid(started.GetPid()), &hutchv1.Offsets{}, started.GetUnrunnable()
	}
	if output := event.GetOutput(); output != nil && r.process != nil {
		to, next := r.stdout, &r.at.Stdout
		if output.GetChannel() == hutchv1.OutputChannel_OUTPUT_CHANNEL_STDERR {
			to, next = r.stderr, &r.at.Stderr
		}
		if _, err := to.Write(output.GetData()); err != nil {
			return err
		}
		*next = output.GetOffset() + uint64(len(output.GetData()))
	}
	return r.progress()
}

func byPid(pid uint32) *hutchv1.ProcessSelector {
	return &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Pid{Pid: pid}}
}

// Output writes out the latest output of the process with that pid or tag, and
// with follow goes on until the process ends.
func (s *Sandbox) Output(ctx context.Context, process string, follow bool, stdout, stderr io.Writer) error {
	selector := &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Tag{Tag: process}}
	if pid, err := strconv.ParseUint(process, 10, 32); err == nil {
		selector = byPid(uint32(pid))
	}
	info, err := persist(ctx, s, s.processes.GetProcess, &hutchv1.GetProcessRequest{Process: selector})
	if err != nil {
		return err
	}
	end := info.GetWritten()
	at := &hutchv1.Offsets{Stdout: max(end.GetStdout(), tailSize) - tailSize, Stderr: max(end.GetStderr(), tailSize) - tailSize}
	r := &reader{sandbox: s, key: rand.Text(), process: byPid(info.GetPid()), at: at, stdout: stdout, stderr: stderr, progress: func() error {
		if !follow && at.GetStdout() >= end.GetStdout() && at.GetStderr() >= end.GetStderr() {
			return errEnough
		}
		return nil
	}}
	if _, err := r.read(ctx); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}
