package agent

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"
)

// peerListener accepts connections from one address only. The agent acts as
// root for whoever reaches it, so the guest's own processes must not.
type peerListener struct {
	net.Listener
	peer netip.Addr
}

func listen(address string, peer netip.Addr) (net.Listener, error) {
	// Keep-alive probes would wake an idle guest.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp4", address)
	if err != nil {
		return nil, err
	}
	return peerListener{listener, peer}, nil
}

func (l peerListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok && remote.AddrPort().Addr().Unmap() == l.peer {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// connections knows the open connections, so that a claim can end those whose
// other end stayed behind when the guest was saved.
type connections struct {
	mu     sync.Mutex
	cancel map[net.Conn]context.CancelFunc
}

type connKey struct{}

func newConnections() *connections {
	return &connections{cancel: map[net.Conn]context.CancelFunc{}}
}

func (c *connections) add(ctx context.Context, conn net.Conn) context.Context {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, connKey{}, conn))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel[conn] = cancel
	return ctx
}

func (c *connections) observe(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed && state != http.StateHijacked {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel, ok := c.cancel[conn]; ok {
		cancel()
		delete(c.cancel, conn)
	}
}

// dropOthers ends every connection but the one that carries the request of ctx.
func (c *connections) dropOthers(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn, cancel := range c.cancel {
		if conn != ctx.Value(connKey{}) {
			_ = conn.Close()
			cancel()
			delete(c.cancel, conn)
		}
	}
}
