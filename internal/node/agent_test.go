package node

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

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
