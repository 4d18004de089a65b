package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/clock"
	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/hutchv1"
)

const (
	agentPort = 49983
	// agentPatience bounds each wait for an agent, which may be hostile. It is
	// long because a busy host can starve an honest one.
	agentPatience = time.Minute
	maxAgentReply = 64 << 10
	// rehearsalPatience is short, since a rehearsal only saves time.
	rehearsalPatience = 2 * time.Second
	// exitLag allows for a guest's connections closing before its exit is known.
	exitLag = 200 * time.Millisecond
)

// agentClient is the node's own connection to a guest's agent.
type agentClient struct {
	guestv1.GuestServiceClient
	processes hutchv1.ProcessServiceClient
	transport *http.Transport
}

// shortReplies cuts a reply off. Connect would read on, only to report its size.
type shortReplies struct{ http.RoundTripper }

func (s shortReplies) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := s.RoundTripper.RoundTrip(r)
	if err == nil {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxAgentReply)
	}
	return reply, err
}

func newAgentClient(dial func(ctx context.Context, port int) (net.Conn, error)) *agentClient {
	transport := &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, agentPort) },
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxAgentReply,
	}
	client := &http.Client{
		Transport:     shortReplies{transport},
		Timeout:       agentPatience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	const address = "http://agent"
	options := connect.WithClientOptions(connect.WithReadMaxBytes(maxAgentReply), connect.WithAcceptCompression("gzip", nil, nil))
	return &agentClient{guestv1.NewGuestServiceClient(client, address, options), hutchv1.NewProcessServiceClient(client, address, options), transport}
}

// rehearseIfQuiet has the agent start a process that does nothing. A restored guest
// has none of its memory mapped, which would add a third to its first command.
// While sandboxes are starting, the processors are better spent on them.
func (n *Node) rehearseIfQuiet(g *guest) {
	if n.memory.starting.Load() > 0 {
		return
	}
	// The SDKs run every command with bash. Asked for its version, it reads no profile.
	nothing := &hutchv1.ProcessConfig{Program: "/bin/bash", Args: []string{"--version"}, User: "root", Env: map[string]string{"LD_PRELOAD": ""}}
	ctx, cancel := context.WithTimeout(n.alive, rehearsalPatience)
	defer cancel()
	if events, err := g.agent.processes.Start(ctx, &hutchv1.StartRequest{Config: nothing}); err == nil {
		for events.Receive() {
		}
		_ = events.Close() // A guest that failed at this fails its claim too.
	}
}

func (a *agentClient) disconnect() { a.transport.CloseIdleConnections() }

// awaitAgent returns once a guest that has just started answers.
func (g *guest) awaitAgent(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	go func() {
		select {
		case <-g.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	for wait := time.Millisecond; ; wait += wait / 4 {
		_, err := g.agent.Ping(ctx, &guestv1.PingRequest{})
		if err == nil {
			return nil
		}
		refused := errors.Is(err, syscall.ECONNREFUSED)
		if !refused {
			_ = clock.Sleep(ctx, exitLag)
		}
		switch {
		case g.exited():
			return fmt.Errorf("the guest ended as it started: %s", g.Cause())
		case ctx.Err() != nil || !refused:
			// Not wrapped: the agent must not choose the code of the node's error.
			return errors.New("the guest's agent does not answer: " + err.Error())
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (g *guest) exited() bool {
	select {
	case <-g.Done():
		return true
	default:
		return false
	}
}
