package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
)

const (
	// slowestProbe is how seldom an agent is asked about a stream that stays quiet.
	slowestProbe = time.Minute
	// arrivalLimit is how long output that the agent has may take to get here.
	arrivalLimit = 2 * time.Second
)

var (
	errStreamCut = connect.NewError(connect.CodeUnavailable, errors.New("the stream ended before the process did"))
	errReplaced  = connect.NewError(connect.CodeAborted, errors.New("a later call with the same key has taken this stream's place"))
	errDisorder  = errors.New("the sandbox sent a process's events out of order")
)

type (
	agentEvents = connect.ServerStreamForClient[hutchv1.ProcessEvent]
	openEvents  func(context.Context, hutchv1.ProcessServiceClient) (*agentEvents, error)
	sendEvent   func(*hutchv1.ProcessEvent) error
)

// A processStream makes one unbroken stream of a process's events out of as
// many streams from the agent as it takes.
type processStream struct {
	link  *link
	agent hutchv1.ProcessServiceClient
	key   string
	open  openEvents
	send  sendEvent

	mu sync.Mutex
	at position
}

// position is how far a processStream has come. Every event changes it.
type position struct {
	started        bool
	pid            uint32
	stdout, stderr uint64
	// attached is set once the current stream from the agent has begun.
	attached bool
	// sending is set while the caller, not the agent, is being waited for.
	sending bool
}

// followProcess sends the events of the stream that open begins, which must be
// a call with that key, and keep-alives between them. It fills in an empty key.
func followProcess(ctx context.Context, key *string, open openEvents, send sendEvent) error {
	l, callersKey := linkOf(ctx), *key != ""
	*key = keyOr(*key)
	ctx, release := l.takeOver(ctx, *key)
	defer release()
	kept := keepAlive(ctx, send, &hutchv1.ProcessEvent{Event: &hutchv1.ProcessEvent_Keepalive{Keepalive: &hutchv1.ProcessKeepalive{}}})
	defer kept.stop()
	s := &processStream{link: l, agent: processesOf(l), key: *key, open: open, send: func(event *hutchv1.ProcessEvent) error {
		if event.GetExit() == nil {
			return kept.send(event)
		}
		kept.stop()
		return send(event)
	}}

	broken := outage{link: l}
	for {
		fatal, err := s.attempt(ctx)
		if fatal || err == nil {
			return err
		}
		// Only the agent knows of a later call through another instance. To take the
		// stream back would have the two replace each other for ever.
		detached := callersKey && connect.IsWireError(err) && connect.CodeOf(err) == connect.CodeCanceled
		if detached || errors.Is(context.Cause(ctx), errReplaced) {
			return errReplaced
		}
		if s.position().attached {
			broken = outage{link: l}
		}
		if err := broken.wait(ctx, err); err != nil {
			return err
		}
	}
}

// takeOver ends the stream that has the key, even if that is not hearing the agent.
func (l *link) takeOver(ctx context.Context, key string) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if earlier, ok := l.streams.Swap(key, &cancel); ok {
		(*earlier.(*context.CancelCauseFunc))(errReplaced)
	}
	return ctx, func() {
		l.streams.CompareAndDelete(key, &cancel)
		cancel(nil)
	}
}

// attempt relays one stream from the agent. An error that is not fatal came
// from the agent or the link.
func (s *processStream) attempt(ctx context.Context) (fatal bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	at := s.position()
	at.attached = false
	s.setPosition(at)
	go s.watch(ctx, cancel)

	var events *agentEvents
	if at.started {
		from := &hutchv1.Offsets{Stdout: at.stdout, Stderr: at.stderr}
		events, err = s.agent.Attach(ctx, &hutchv1.AttachRequest{Process: pidSelector(at.pid), From: from, Key: s.key})
	} else {
		events, err = s.open(ctx, s.agent)
	}
	if err != nil {
		return false, err
	}
	defer events.Close()
	// Close would otherwise read on to the end.
	defer cancel()

	for events.Receive() {
		if err := s.relay(events.Msg()); err != nil {
			return true, err
		}
		if events.Msg().GetExit() != nil {
			// Reading the end of the stream keeps its connection for the next call.
			defer time.AfterFunc(arrivalLimit, cancel).Stop()
			events.Receive()
			_ = events.Close()
			return false, nil
		}
	}
	if events.Err() != nil {
		return false, events.Err()
	}
	return false, errStreamCut
}

// relay passes an event on if it is the one that is due.
func (s *processStream) relay(event *hutchv1.ProcessEvent) error {
	at := s.position()
	started, output := event.GetStarted(), event.GetOutput()
	if (started != nil) == at.attached {
		return connect.NewError(connect.CodeInternal, errDisorder)
	}
	switch {
	case started != nil && at.started:
		at.attached = true
		s.setPosition(at)
		return nil
	case started != nil:
		from := started.GetFrom()
		at = position{started: true, attached: true, pid: started.GetPid(), stdout: from.GetStdout(), stderr: from.GetStderr()}
	case output != nil:
		next := &at.stdout
		if output.GetChannel() == hutchv1.OutputChannel_OUTPUT_CHANNEL_STDERR {
			next = &at.stderr
		}
		if output.GetOffset() != *next {
			return connect.NewError(connect.CodeDataLoss, errDisorder)
		}
		*next += uint64(len(output.GetData()))
	case event.GetExit() == nil:
		return nil
	}
	defer s.setPosition(at)
	at.sending = true
	s.setPosition(at)
	return s.send(event)
}

// watch gives up a stream that has stalled with no error. It asks the agent
// rather than expect heartbeats, which would keep idle guests awake.
func (s *processStream) watch(ctx context.Context, giveUp func()) {
	for quiet := answerLimit; ; {
		at := s.position()
		if s.link.letRun(ctx, quiet) != nil {
			return
		}
		switch {
		case s.position() != at || at.sending:
			quiet = answerLimit
		case at.attached && s.upToDate(ctx, at):
			quiet = min(2*quiet, slowestProbe)
		case s.link.letRun(ctx, arrivalLimit) == nil && s.position() == at:
			giveUp()
			return
		}
	}
}

// upToDate reports whether the agent confirms that it has nothing to send.
func (s *processStream) upToDate(ctx context.Context, at position) bool {
	ctx, stop := s.link.limit(ctx, answerLimit)
	defer stop()
	info, err := s.agent.GetProcess(ctx, &hutchv1.GetProcessRequest{Process: pidSelector(at.pid)})
	written := info.GetWritten()
	return err == nil && info.GetExit() == nil && written.GetStdout() == at.stdout && written.GetStderr() == at.stderr
}

func (s *processStream) position() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.at
}

func (s *processStream) setPosition(at position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.at = at
}
