package interpreter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	// An interrupt that had no effect is repeated after this long, then after
	// twice as long, which leaves a cell time to clean up.
	interruptPatience = time.Second
	// greeting is the id of the request whose end shows that a kernel is up.
	greeting = "0"
)

var errKernelDied = errors.New("the kernel died")

// A cell is one request to a kernel.
type cell struct {
	ID   string `json:"id"`
	Code string `json:"code,omitempty"`
	// Env lasts for this cell.
	Env map[string]string `json:"env,omitempty"`
	// Change is applied before the code, and lasts.
	Change *change `json:"change,omitempty"`
	// Silent keeps a cell of our own out of the count and the history.
	Silent bool `json:"silent,omitempty"`
}

// A link carries cells to one kind of kernel. Whatever the kind, the kernel
// answers with Jupyter's messages, which the link hands to kernel.receive.
type link interface {
	// submit returns once the cell is on its way.
	submit(job cell) error
	// interrupt asks that the running cell stop and the state be kept.
	interrupt(id string)
}

// A kernel is a process that runs cells.
type kernel struct {
	dir  string
	cmd  *exec.Cmd
	link link
	// life ends, with the reason, when the process does or should.
	life context.Context
	stop context.CancelCauseFunc

	stdout, stderr *capture
	// echoes is set if the kernel sends its output as messages, which makes its
	// own stdout and stderr a mere log.
	echoes  bool
	current atomic.Pointer[execution]

	// These belong to whoever has the context's turn.
	claim *claim
	cells int
}

// An execution is a cell that has been sent and has not ended.
type execution struct {
	id  string
	out output
	// Until a cell has begun, an interrupt may miss it or hit the kernel itself.
	begun, ended chan struct{}
	begin, end   func()
}

func (k *kernel) expect(id string, out output) *execution {
	e := &execution{id: id, out: out, begun: make(chan struct{}), ended: make(chan struct{})}
	e.begin = sync.OnceFunc(func() { close(e.begun) })
	e.end = sync.OnceFunc(func() { close(e.ended) })
	k.current.Store(e)
	return e
}

func startKernel(lang *language, root, cwd string, claim *claim) (*kernel, error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(root, "")
	if err != nil {
		return nil, err
	}
	k := &kernel{dir: dir, claim: claim}
	k.life, k.stop = context.WithCancelCause(context.Background())
	context.AfterFunc(k.life, func() { _ = os.RemoveAll(dir) })
	timeout := time.AfterFunc(startTimeout, func() { k.stop(fmt.Errorf("no answer in %v", startTimeout)) })
	defer timeout.Stop()

	var log transcript
	greeted := k.expect(greeting, &log)
	defer k.current.Store(nil)
	if k.link, err = lang.start(k, cwd); err != nil {
		k.stop(err)
	}
	select {
	case <-greeted.ended:
		return k, nil
	case <-k.life.Done():
		return nil, fmt.Errorf("%w\n%s", context.Cause(k.life), log.String())
	}
}

// spawn starts the kernel's process, in a session of its own so that an
// interrupt reaches what a cell has started. It closes the files it is given.
func (k *kernel) spawn(cwd string, argv, env []string, stdin *os.File, extra ...*os.File) error {
	k.cmd = exec.CommandContext(k.life, argv[0], argv[1:]...) //nolint:gosec // Running kernels is the point.
	k.cmd.Dir, k.cmd.Env, k.cmd.ExtraFiles = cwd, env, extra
	k.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	k.cmd.Cancel = func() error { return k.signal(syscall.SIGKILL) }
	if stdin != nil {
		k.cmd.Stdin = stdin
	}
	var outErr, errErr error
	k.stdout, outErr = newCapture(func(data []byte) { k.print("stdout", data) })
	k.stderr, errErr = newCapture(func(data []byte) { k.print("stderr", data) })
	if err := errors.Join(outErr, errErr); err != nil {
		return err
	}
	k.closeAtEnd(k.stdout.reader, k.stderr.reader)
	k.cmd.Stdout, k.cmd.Stderr = k.stdout.writer, k.stderr.writer
	err := k.cmd.Start()
	for _, file := range append(extra, stdin, k.stdout.writer, k.stderr.writer) {
		_ = file.Close()
	}
	if err != nil {
		return err
	}
	go func() {
		_ = k.cmd.Wait()
		k.drain()
		k.stop(fmt.Errorf("%w (%s)", errKernelDied, describeExit(k.cmd.ProcessState)))
	}()
	return nil
}

func describeExit(state *os.ProcessState) string {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGKILL {
		return "killed, perhaps for want of memory"
	}
	return state.String()
}

func (k *kernel) closeAtEnd(closers ...io.Closer) {
	context.AfterFunc(k.life, func() {
		for _, closer := range closers {
			_ = closer.Close()
		}
	})
}

func (k *kernel) signal(signal syscall.Signal) error {
	return syscall.Kill(-k.cmd.Process.Pid, signal)
}

func (k *kernel) drain() {
	k.stdout.drain()
	k.stderr.drain()
}

// print drops what is written between cells, when there is nobody to send it to.
func (k *kernel) print(stream string, data []byte) {
	if e := k.current.Load(); e != nil && (!k.echoes || e.id == greeting) {
		e.out.print(stream, data)
	}
}

func (k *kernel) receive(m message) {
	e := k.current.Load()
	if e == nil || m.Parent != e.id {
		return
	}
	switch {
	case m.Type == "status" && m.Content.State != "idle":
		return
	case m.Type == "stream":
		e.out.print(m.Content.Name, []byte(m.Content.Text))
		return
	case m.Type == "execute_input":
		e.begin()
	default:
		// What was printed before this message was sent is in the pipes by now.
		k.drain()
	}
	if m.Type == "status" {
		e.end()
	} else if event := m.event(); event != nil {
		e.out.send(event)
	}
}

// run returns when the cell has ended or the kernel has, even if ctx ends
// first: the next cell must not find this one still running.
func (k *kernel) run(ctx context.Context, job cell, out output) error {
	if err := errors.Join(context.Cause(k.life), ctx.Err()); err != nil {
		return err
	}
	k.cells++
	job.ID = strconv.Itoa(k.cells)
	e := k.expect(job.ID, out)
	defer k.current.Store(nil)
	if err := k.link.submit(job); err != nil {
		// As a rule the process is on its way out, and its status says more.
		defer time.AfterFunc(time.Second, func() { k.stop(fmt.Errorf("%w (%w)", errKernelDied, err)) }).Stop()
	}

	abandoned, patience := ctx.Done(), interruptPatience
	var begun <-chan struct{}
	var again <-chan time.Time
	for {
		select {
		case <-e.ended:
			return nil
		case <-k.life.Done():
			return context.Cause(k.life)
		case <-abandoned:
			abandoned, begun = nil, e.begun
			continue
		case <-begun:
			begun = nil
		case <-again:
			patience *= 2
		}
		k.link.interrupt(job.ID)
		again = time.After(patience)
	}
}

// runUnseen runs a cell of our own, which no caller can interrupt.
func (k *kernel) runUnseen(job cell) error {
	job.Silent = true
	var log transcript
	if err := k.run(context.Background(), job, &log); err != nil {
		return err
	}
	return log.failure()
}

// follow brings the kernel up to a claim.
func (k *kernel) follow(latest *claim) error {
	if diff := k.claim.changeTo(latest); diff != nil {
		if err := k.runUnseen(cell{Change: diff}); err != nil {
			return err
		}
	}
	k.claim = latest
	return nil
}
