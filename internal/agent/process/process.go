package process

import (
	"context"
	"math"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/agent/output"
	"hutch/internal/gen/hutchv1"
)

// process is a program that Start has started. It has ended once its pid has
// exited and either its output has closed or it has been cut short.
type process struct {
	*streams
	pid    int
	tag    *string
	log    *output.Log
	exited <-chan syscall.WaitStatus
	// unrunnable marks a shell that stands in for the program, only to say why.
	unrunnable bool

	// inputTurn keeps the writes of several callers apart.
	inputTurn chan struct{}
	// cut is closed by a signal or the timeout.
	cut      chan struct{}
	cutShort func()
	reaped   chan struct{}
	ended    chan struct{}

	mu       sync.Mutex
	config   *hutchv1.ProcessConfig
	timedOut bool
	endedAt  time.Time
	// exit is set once all output is in the log.
	exit *hutchv1.Exit
}

func newProcess(pid int, exited <-chan syscall.WaitStatus, config *hutchv1.ProcessConfig, streams *streams, log *output.Log) *process {
	cut := make(chan struct{})
	return &process{
		streams: streams, pid: pid, tag: config.Tag, log: log, exited: exited, config: config,
		inputTurn: make(chan struct{}, 1),
		cut:       cut,
		cutShort:  sync.OnceFunc(func() { close(cut) }),
		reaped:    make(chan struct{}),
		ended:     make(chan struct{}),
	}
}

// run sees the process through in the background, and then calls done.
func (p *process) run(timeoutMs uint64, done func()) {
	drained := make(chan struct{}, len(p.outputs))
	awaited, stopAwaiting := context.WithCancel(context.Background())
	for channel, file := range p.outputs {
		go func() {
			pump := pump{file: file, terminal: p.terminal, longestGather: longGather, exited: p.reaped, log: p.log, channel: output.Channel(channel)}
			if p.input != nil {
				pump.longestGather = shortGather
			}
			pump.run(awaited, func() { drained <- struct{}{} })
			_ = pump.file.Close()
		}()
	}
	go func() {
		defer done()
		if timeoutMs > 0 && timeoutMs < math.MaxInt64/uint64(time.Millisecond) {
			defer time.AfterFunc(time.Duration(timeoutMs)*time.Millisecond, p.timeOut).Stop()
		}
		p.finish(drained, stopAwaiting)
	}()
}

func (p *process) finish(drained <-chan struct{}, stopAwaiting func()) {
	status := <-p.exited
	close(p.reaped)
	if p.terminal {
		// As over ssh, a job left in the background does not hold up a logout.
		p.cutShort()
	}

	pending := len(p.outputs)
	for cut := false; pending > 0 && !cut; {
		select {
		case <-drained:
			pending--
		case <-p.cut:
			cut = true
		}
	}
	stopAwaiting()
	p.mu.Lock()
	p.endedAt = time.Now()
	p.config = &hutchv1.ProcessConfig{Tag: p.tag}
	exit := &hutchv1.Exit{Code: int32(status.ExitStatus()), TimedOut: p.timedOut}
	p.mu.Unlock()
	close(p.ended)
	_ = p.input.Close()

	for range pending {
		<-drained
	}
	if status.Signaled() {
		exit.Signal = int32(status.Signal())
	}
	p.mu.Lock()
	p.exit = exit
	p.mu.Unlock()
	p.log.Close()
}

// timeOut kills the one pid, because callers count on servers outliving it.
func (p *process) timeOut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timedOut = true
	select {
	case <-p.reaped:
	default:
		_ = unix.Kill(p.pid, unix.SIGKILL)
	}
	p.cutShort()
}

// endedFor reports whether the process ended at least that long ago.
func (p *process) endedFor(age time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.endedAt.IsZero() && time.Since(p.endedAt) >= age
}

func (p *process) outputClosed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exit != nil
}

func (p *process) info() *hutchv1.ProcessInfo {
	p.mu.Lock()
	defer p.mu.Unlock()
	return &hutchv1.ProcessInfo{Pid: uint32(p.pid), Config: p.config, Written: offsets(p.log.Written()), Exit: p.exit}
}
