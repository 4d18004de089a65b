package process

import (
	"context"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/gen/hutchv1"
)

// maxBlock is the longest that a unary call waits for a process. Beyond it the
// caller could not tell a slow process from a dead link.
const maxBlock = 2 * time.Second

// maxKillRounds ends the chase of a program that makes groups as fast as they die.
const maxKillRounds = 16

// signal waits for SIGKILL to take effect, so that a list made next agrees.
func (p *process) signal(ctx context.Context, signal syscall.Signal) error {
	if err := p.signalGroups(signal); err != nil {
		return err
	}
	p.cutShort()
	if signal == unix.SIGKILL {
		ctx, cancel := context.WithTimeout(ctx, maxBlock)
		defer cancel()
		select {
		case <-p.ended:
		case <-ctx.Done():
		}
	}
	return nil
}

// signalGroups looks again after each round of SIGKILL, for a job that was being started meanwhile.
func (p *process) signalGroups(signal syscall.Signal) error {
	due, sent := map[int]bool{p.pid: true}, map[int]bool{}
	if p.terminal && signal != unix.SIGKILL {
		addSessionGroups(due, p.pid)
	}
	for round := 0; len(due) > len(sent) && round < maxKillRounds; round++ {
		for group := range due {
			if sent[group] {
				continue
			}
			sent[group] = true
			if err := unix.Kill(-group, signal); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
		if signal == unix.SIGKILL {
			addSessionGroups(due, p.pid)
		}
	}
	return nil
}

// addSessionGroups finds the children that have a group of their own, as the jobs
// of an interactive shell and the commands under timeout(1) do.
func addSessionGroups(groups map[int]bool, session int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if sid, err := unix.Getsid(pid); err != nil || sid != session {
			continue
		}
		if group, err := unix.Getpgid(pid); err == nil {
			groups[group] = true
		}
	}
}

// writeInput stops short, with no error, if the process does not read.
func (p *process) writeInput(data []byte) (int, error) {
	if p.input == nil {
		return 0, failure(connect.CodeFailedPrecondition, "process %d was started with stdin off", p.pid)
	}
	if len(data) == 0 {
		return 0, nil
	}
	deadline := time.Now().Add(maxBlock)
	select {
	case p.inputTurn <- struct{}{}:
		defer func() { <-p.inputTurn }()
	case <-time.After(maxBlock):
		return 0, nil
	}
	_ = p.input.SetWriteDeadline(deadline)
	n, err := p.input.Write(data)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, p.whyInputFailed(err)
	}
	return n, nil
}

// whyInputFailed tells a process that has exited, which callers pass over, from one that
// takes no more input. An exit closes the input a moment before it is reported.
func (p *process) whyInputFailed(err error) error {
	if !errors.Is(err, os.ErrClosed) {
		select {
		case <-p.reaped:
		case <-time.After(maxBlock):
		}
	}
	select {
	case <-p.reaped:
		return failure(connect.CodeNotFound, "process %d has exited", p.pid)
	default:
		return failure(connect.CodeFailedPrecondition, "the input of process %d is closed", p.pid)
	}
}

func (p *process) closeInput() error {
	if p.terminal {
		return failure(connect.CodeFailedPrecondition, "process %d is on a terminal: send Ctrl-D (0x04) to end its input", p.pid)
	}
	_ = p.input.Close()
	return nil
}

func (p *process) resize(size *hutchv1.TerminalSize) error {
	if !p.terminal {
		return p.wrongKind()
	}
	return setSize(p.input, size)
}

func (p *process) wrongKind() error {
	if p.terminal {
		return failure(connect.CodeFailedPrecondition, "process %d is on a terminal and has no stdin", p.pid)
	}
	return failure(connect.CodeFailedPrecondition, "process %d has no terminal", p.pid)
}
