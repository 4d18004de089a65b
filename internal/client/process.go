package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
)

const (
	// Input is read ahead in pieces, and a call takes all that are waiting. Together
	// they stay below the smallest limit that a server can set on a message.
	inputPiece, inputPieces = 64 << 10, 15
	// insistence is the signal at which a process that will not end is killed.
	insistence = 3
	maxReason  = 4 << 10
)

// Command is a program to run in a sandbox.
type Command struct {
	Config *hutchv1.ProcessConfig
	// Stdin is nil for none. A read of it may outlast Run.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, gives the size of the terminal to run on.
	Terminal func() (cols, rows int)
	// Signals are passed on. SIGWINCH resizes the terminal instead.
	Signals <-chan os.Signal
}

// An UnrunnableError is a program that is missing or may not be run.
type UnrunnableError struct {
	// Status is 127 or 126, as in a shell.
	Status int
	reason []byte
}

func (e *UnrunnableError) Error() string { return string(bytes.TrimSpace(e.reason)) }

// Write keeps the start of the reason, which comes from the guest.
func (e *UnrunnableError) Write(p []byte) (int, error) {
	e.reason = append(e.reason, p[:min(len(p), maxReason-len(e.reason))]...)
	return len(p), nil
}

// Detach starts a program and gives its pid.
func (s *Sandbox) Detach(ctx context.Context, config *hutchv1.ProcessConfig) (uint32, error) {
	unrunnable := &UnrunnableError{}
	r := s.starter(Command{Config: config, Stdout: io.Discard, Stderr: unrunnable})
	r.progress = func() error {
		if r.unrunnable {
			return nil
		}
		return errEnough
	}
	exit, err := r.read(ctx)
	switch {
	case err == nil:
		unrunnable.Status = int(exit.GetCode())
		return 0, unrunnable
	case errors.Is(err, errEnough):
		return r.process.GetPid(), nil
	}
	return 0, err
}

func (s *Sandbox) starter(command Command) *reader {
	start := &hutchv1.StartRequest{Config: command.Config, Stdin: command.Stdin != nil, Key: rand.Text()}
	if command.Terminal != nil {
		start.Terminal = sizeOf(command.Terminal())
	}
	return &reader{sandbox: s, key: start.GetKey(), start: start, stdout: command.Stdout, stderr: command.Stderr}
}

func sizeOf(cols, rows int) *hutchv1.TerminalSize {
	return &hutchv1.TerminalSize{Cols: uint32(cols), Rows: uint32(rows)}
}

// A session is a Command that is being run.
type session struct {
	Command
	sandbox *Sandbox
	fail    context.CancelCauseFunc
	// started is closed once process is set.
	started chan struct{}
	process *hutchv1.ProcessSelector
}

// Run gives the command's status as a shell would. If it has to give up on a
// process that it can still reach, it kills it.
func (s *Sandbox) Run(ctx context.Context, command Command) (status int, _ error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	run := &session{Command: command, sandbox: s, fail: fail, started: make(chan struct{})}
	r := s.starter(command)
	announce := sync.OnceFunc(func() {
		run.process = r.process
		close(run.started)
	})
	r.progress = func() error {
		announce()
		return nil
	}
	// The reader has its own goroutine, because a write to a full pipe cannot be interrupted.
	exited := make(chan *hutchv1.Exit, 1)
	go func() {
		if exit, err := r.read(ctx); err != nil {
			fail(err)
		} else {
			exited <- exit
		}
	}()
	if command.Stdin != nil {
		go run.onceStarted(ctx, run.feed)
	}

	for signals := 0; ; {
		select {
		case exit := <-exited:
			if exit.GetSignal() != 0 {
				return 128 + int(exit.GetSignal()), nil
			}
			return int(exit.GetCode()), nil
		case <-ctx.Done():
			run.abandon(ctx)
			return 0, context.Cause(ctx)
		case signal := <-command.Signals:
			if signal == syscall.SIGWINCH {
				go run.onceStarted(ctx, run.resize)
			} else if signals++; signals == insistence {
				fail(context.Canceled)
			} else {
				go run.onceStarted(ctx, func(ctx context.Context) error { return run.signal(ctx, signal.(syscall.Signal)) })
			}
		}
	}
}

// onceStarted ends the session if work fails, unless that is only because the
// process has ended or closed its input.
func (s *session) onceStarted(ctx context.Context, work func(context.Context) error) {
	select {
	case <-ctx.Done():
	case <-s.started:
		err := work(ctx)
		if code := connect.CodeOf(err); err != nil && code != connect.CodeNotFound && code != connect.CodeFailedPrecondition {
			s.fail(err)
		}
	}
}

func (s *session) abandon(ctx context.Context) {
	// In a paused sandbox the process is to carry on later, and a call might wake it.
	if errors.Is(context.Cause(ctx), errPaused) {
		return
	}
	select {
	case <-s.started:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
		defer cancel()
		_, _ = s.sandbox.processes.Signal(ctx, &hutchv1.SignalRequest{Process: s.process, Signal: int32(syscall.SIGKILL)})
	default:
	}
}

func (s *session) signal(ctx context.Context, signal syscall.Signal) error {
	if s.Terminal != nil && signal == syscall.SIGTERM {
		// An interactive shell ignores SIGTERM, but not the loss of its terminal.
		signal = syscall.SIGHUP
	}
	_, err := persist(ctx, s.sandbox, s.sandbox.processes.Signal, &hutchv1.SignalRequest{Process: s.process, Signal: int32(signal), Key: rand.Text()})
	return err
}

// resize repeats itself until the size stands still, since calls may overtake each other.
func (s *session) resize(ctx context.Context) error {
	for s.Terminal != nil {
		cols, rows := s.Terminal()
		_, err := persist(ctx, s.sandbox, s.sandbox.processes.Resize, &hutchv1.ResizeRequest{Process: s.process, Size: sizeOf(cols, rows)})
		if nowCols, nowRows := s.Terminal(); err != nil || nowCols == cols && nowRows == rows {
			return err
		}
	}
	return nil
}

func (s *session) feed(ctx context.Context) error {
	pieces := make(chan []byte, inputPieces-1)
	go s.readInput(ctx, pieces)
	write := &hutchv1.WriteInputRequest{Process: s.process, Key: rand.Text()}
	for piece := range pieces {
		write.Data = append(write.Data[:0], piece...)
		for range len(pieces) {
			write.Data = append(write.Data, <-pieces...)
		}
		if _, err := persist(ctx, s.sandbox, s.sandbox.processes.WriteInput, write); err != nil {
			return err
		}
		write.Offset += uint64(len(write.GetData()))
	}
	if s.Terminal != nil || ctx.Err() != nil {
		return nil
	}
	_, err := persist(ctx, s.sandbox, s.sandbox.processes.CloseInput, &hutchv1.CloseInputRequest{Process: s.process, Key: rand.Text()})
	return err
}

// readInput fails the session before it closes pieces, so that input which was
// cut short never looks whole to the process.
func (s *session) readInput(ctx context.Context, pieces chan<- []byte) {
	defer close(pieces)
	for buffer := make([]byte, inputPiece); ; {
		n, err := s.Stdin.Read(buffer)
		if n > 0 {
			select {
			case pieces <- append([]byte(nil), buffer[:n]...):
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			// A terminal that hangs up is left to SIGHUP.
			if !errors.Is(err, io.EOF) && s.Terminal == nil {
				s.fail(fmt.Errorf("reading the input: %w", err))
			}
			return
		}
	}
}
