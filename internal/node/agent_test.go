package node

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"hutch/internal/engine"
	"hutch/internal/gen/guestv1"
)

func TestHostileAgent(t *testing.T) {
	for name, script := range map[string]http.HandlerFunc{
		"redirects": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"sends huge headers": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/proto")
			w.Header().Set("Padding", strings.Repeat("a", 2*maxAgentReply))
		},
		"floods": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/proto")
			piece := make([]byte, 1<<20)
			for range 128 {
				if _, err := w.Write(piece); err != nil {
					return
				}
			}
			t.Error("the node read all of a flood")
		},
	} {
		var requests atomic.Int64
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			script(w, r)
		}))
		client := newAgentClient(func(context.Context, int) (net.Conn, error) {
			return net.Dial("tcp", agent.Listener.Addr().String())
		})
		if _, err := client.Ping(t.Context(), &guestv1.PingRequest{}); err == nil || requests.Load() != 1 {
			t.Errorf("an agent that %s got %d requests, and gave %v", name, requests.Load(), err)
		}
		client.disconnect()
		agent.Close()
	}
}

func TestEveryWaitForAStalledAgentEnds(t *testing.T) {
	// After the head, each of these sends a byte a second for ever.
	stalling := func(head string) func(context.Context, int) (net.Conn, error) {
		return func(context.Context, int) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() {
				_, _ = theirs.Read(make([]byte, 1))
				go io.Copy(io.Discard, theirs) //nolint:errcheck // It ends with the pipe.
				for _, err := io.WriteString(theirs, head); err == nil && head != ""; _, err = theirs.Write([]byte{' '}) {
					time.Sleep(time.Second)
				}
			}()
			return ours, nil
		}
	}
	for agent, dial := range map[string]func(context.Context, int) (net.Conn, error){
		"never listens":        func(context.Context, int) (net.Conn, error) { return nil, syscall.ECONNREFUSED },
		"says nothing":         stalling(""),
		"trickles its headers": stalling("HTTP/1.1 200 OK\r\nPadding: a"),
		"trickles a reply":     stalling("HTTP/1.1 200 OK\r\nContent-Type: application/proto\r\n\r\n"),
		"trickles a stream":    stalling("HTTP/1.1 200 OK\r\nContent-Type: application/connect+proto\r\n\r\n\x00\x00\x00\x10\x00"),
	} {
		synctest.Test(t, func(t *testing.T) {
			g := &guest{Guest: &engine.Guest{}, agent: newAgentClient(dial)}
			within := func(limit time.Duration, what string, call func()) {
				start := time.Now()
				if call(); time.Since(start) > limit {
					t.Errorf("%s of an agent that %s took %v", what, agent, time.Since(start))
				}
			}
			fails := func(err error) {
				if err == nil {
					t.Errorf("an agent that %s was taken to have answered", agent)
				}
			}
			claim := func(ctx context.Context) {
				_, err := g.agent.Claim(ctx, &guestv1.ClaimRequest{})
				fails(err)
			}
			within(agentPatience, "the start", func() { fails(g.awaitAgent(t.Context())) })
			within(rehearsalPatience, "the rehearsal", func() { (&Node{alive: t.Context()}).rehearseIfQuiet(g) })
			within(agentPatience, "the claim", func() { claim(t.Context()) })
			stopped, stop := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, stop)
			within(time.Second, "a stop during the claim", func() { claim(stopped) })
			g.agent.disconnect()
			// The agent's last byte finds its pipe closed.
			time.Sleep(2 * time.Second)
		})
	}
}
