package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"hutch/internal/client"
	"hutch/internal/client/console"
)

// The statuses that docker and shells use.
const (
	statusOwnFailure  = 125
	statusInterrupted = 128 + int(syscall.SIGINT)
	statusBrokenPipe  = 128 + int(syscall.SIGPIPE)
)

// An exitStatus ends the program with no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// A failure ends the program with a status, and a message that may quote a guest.
type failure struct {
	error
	status int
}

func (f failure) Error() string { return console.Prose(f.error.Error()) }
func (f failure) Unwrap() error { return f.error }
func (f failure) ExitCode() int { return f.status }

// guestStatus keeps a failure of Hutch's own apart from the status of a guest's command.
func guestStatus(status int, err error) error {
	switch unrunnable, isGuests := errors.AsType[*client.UnrunnableError](err); {
	case isGuests:
		return failure{err, unrunnable.Status}
	case errors.Is(err, syscall.EPIPE):
		return exitStatus(statusBrokenPipe)
	case errors.Is(err, context.Canceled):
		return exitStatus(statusInterrupted)
	case err != nil:
		return failure{err, statusOwnFailure}
	}
	return exitStatus(status)
}

// interruptible gives work a moment to tidy up after a signal, and then leaves it
// behind, since nothing wakes a call that is blocked on a local pipe.
func interruptible(ctx context.Context, work func() error) error {
	ended := make(chan error, 2)
	go func() { ended <- work() }()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, func() { ended <- ctx.Err() }) })()
	err := <-ended
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// outcome exits if a command's error needs no message, and otherwise makes it fit to print.
func outcome(err error) error {
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if _, ok := errors.AsType[failure](err); ok || err == nil {
		return err
	}
	if errors.Is(err, context.Canceled) {
		return failure{errors.New("interrupted"), statusInterrupted}
	}
	return failure{err, 1}
}
