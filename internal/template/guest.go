package template

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

const (
	agentPort       = 49983
	maxAgentMessage = 8 << 20
	// stepDiskMiB leaves steps room to install far more than a sandbox may write.
	stepDiskMiB = 32 << 10
)

// A guest is a hidden sandbox that runs part of a build.
type guest struct {
	run       *nodev1.Run
	node      string
	transport *http.Transport
	processes hutchv1.ProcessServiceClient
}

// needGuest starts a guest for a step, unless one is there.
func (b *builder) needGuest(ctx context.Context) error {
	if b.guest != nil {
		return nil
	}
	resources := b.record.Resources
	resources.DiskMiB = max(resources.DiskMiB, stepDiskMiB)
	return b.startGuest(ctx, resources)
}

// startGuest boots a new guest on the stage's files.
func (b *builder) startGuest(ctx context.Context, resources sandbox.Resources) error {
	b.stopGuest()
	team := b.team
	if team == "" {
		// Every sandbox has a team, which does not see a hidden one.
		teams, err := b.Store.Teams(ctx)
		if err != nil || len(teams) == 0 {
			return errors.Join(err, errors.New("there is no team"))
		}
		team = teams[0].ID
	}
	source := b.stage.Source
	source.Reboot = source.State != ""
	route, err := b.Control.StartHidden(ctx, team, source, sandbox.Spec{
		Timeout: buildTimeout, Resources: resources, Defaults: b.stage.Defaults,
	})
	if err != nil {
		return err
	}
	g := &guest{run: route.Run(), node: route.Sandbox().NodeID, transport: &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return route.Dial(ctx, agentPort) },
		DisableCompression: true, MaxResponseHeaderBytes: 32 << 10,
	}}
	g.processes = hutchv1.NewProcessServiceClient(g, "http://sandbox", connect.WithReadMaxBytes(maxAgentMessage))
	b.guest = g
	return nil
}

func (b *builder) stopGuest() {
	if b.guest == nil {
		return
	}
	b.guest.transport.CloseIdleConnections()
	err := b.Control.KillHidden(context.Background(), b.guest.run.SandboxId)
	if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
		slog.Warn("cannot end a build's sandbox", "build", b.record.ID, "error", err)
	}
	b.guest = nil
}

// Do sends a request to the agent. It follows no redirect, and bounds every
// reply but a stream, whose messages Connect bounds.
func (g *guest) Do(r *http.Request) (*http.Response, error) {
	reply, err := g.transport.RoundTrip(r)
	if err == nil && (reply.StatusCode != http.StatusOK || r.Header.Get("Content-Type") == "application/proto") {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxAgentMessage)
	}
	return reply, err
}

type command struct {
	argv []string
	user string
	// dir is empty for the account's home.
	dir            string
	env            map[string]string
	stdin          io.Reader
	stdout, stderr io.Writer
	// started, if set, is called once the process exists.
	started func()
}

// An exitError is a process's failure.
type exitError struct{ exit *hutchv1.Exit }

func (e exitError) Error() string {
	switch signal := syscall.Signal(e.exit.Signal); signal {
	case 0:
		return fmt.Sprintf("exit status %d", e.exit.Code)
	case syscall.SIGKILL:
		return "signal: killed, perhaps for using more memory than the template has"
	default:
		return "signal: " + signal.String()
	}
}

// exec runs a program to its end. If ctx ends first, the program goes on.
func (g *guest) exec(ctx context.Context, c command) error {
	ctx, cancel := context.WithCancel(ctx)
	var feeding sync.WaitGroup
	defer feeding.Wait()
	defer cancel()
	config := &hutchv1.ProcessConfig{Program: c.argv[0], Args: c.argv[1:], Env: c.env, User: c.user}
	if c.dir != "" {
		config.Cwd = &c.dir
	}
	events, err := g.processes.Start(ctx, &hutchv1.StartRequest{Config: config, Stdin: c.stdin != nil})
	if err != nil {
		return plainError(err)
	}
	defer events.Close()
	for started := false; events.Receive(); {
		switch event := events.Msg(); {
		case event.GetStarted() != nil && !started:
			started = true
			feeding.Go(func() { g.attend(ctx, event.GetStarted().Pid, c) })
		case event.GetOutput().GetChannel() == hutchv1.OutputChannel_OUTPUT_CHANNEL_STDOUT:
			_, err = c.stdout.Write(event.GetOutput().Data)
		case event.GetOutput() != nil:
			_, err = c.stderr.Write(event.GetOutput().Data)
		case event.GetExit() != nil:
			if exit := event.GetExit(); exit.Code != 0 {
				return exitError{exit}
			}
			return nil
		}
		if err != nil {
			return err
		}
	}
	return startError(events.Err(), c.user)
}

// attend gives a process that has started its input. A failure here shows in how
// the process ends.
func (g *guest) attend(ctx context.Context, pid uint32, c command) {
	process := &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Pid{Pid: pid}}
	if c.started != nil {
		c.started()
		return
	}
	if c.stdin == nil {
		// A process that was signalled is over when it exits, even if a daemon of
		// its own still holds its output. This signal does nothing else.
		_, _ = g.processes.Signal(ctx, &hutchv1.SignalRequest{Process: process, Signal: int32(syscall.SIGWINCH)})
		return
	}
	input := &hutchv1.WriteInputRequest{Process: process, Key: sandbox.NewID()}
	for chunk := make([]byte, chunkSize); ; {
		if len(input.Data) == 0 {
			n, _ := c.stdin.Read(chunk)
			if input.Data = chunk[:n]; n == 0 {
				break
			}
		}
		reply, err := g.processes.WriteInput(ctx, input)
		if err != nil || reply.Offset-input.Offset > uint64(len(input.Data)) {
			break
		}
		input.Data, input.Offset = input.Data[reply.Offset-input.Offset:], reply.Offset
	}
	_, _ = g.processes.CloseInput(ctx, &hutchv1.CloseInputRequest{Process: process})
}

func startError(err error, user string) error {
	refusal, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok || refusal.Code() == connect.CodeUnavailable:
		return errors.Join(errors.New("the build's sandbox stopped answering"), err)
	case refusal.Code() == connect.CodeInvalidArgument && strings.Contains(refusal.Message(), "account"):
		// Programs written for E2B look for these words.
		return fmt.Errorf("command failed: unauthenticated: invalid username: '%s'", user)
	}
	return plainError(err)
}
