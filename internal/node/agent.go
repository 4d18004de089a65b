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

	"hutch/internal/gen/guestv1"
	"hutch/internal/network"
)

const (
	agentPort = 49983
	// agentPatience bounds each wait for an agent, which may be hostile. It is
	// long because a busy host can starve an honest one.
	agentPatience = time.Minute
	maxAgentReply = 64 << 10
)

// agentClient is the node's own connection to a guest's agent.
type agentClient struct {
	guestv1.GuestServiceClient
	transport *http.Transport
}

func newAgentClient(link *network.Link) *agentClient {
	transport := &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return link.Dial(ctx, agentPort) },
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxAgentReply,
	}
	client := &http.Client{
		Transport:     transport,
		Timeout:       agentPatience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &agentClient{guestv1.NewGuestServiceClient(client, "http://agent",
		connect.WithReadMaxBytes(maxAgentReply), connect.WithAcceptCompression("gzip", nil, nil)), transport}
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
		switch {
		case err == nil:
			return nil
		case g.exited():
			return fmt.Errorf("the guest ended as it started: %s", g.Cause())
		case !errors.Is(err, syscall.ECONNREFUSED):
			// Not wrapped: the agent must not choose the code of the node's error.
			return errors.New("the guest's agent does not answer: " + err.Error())
		}
		time.Sleep(wait)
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
