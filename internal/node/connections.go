package node

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// connections is the open connections to one run.
type connections struct {
	// lastSent is when bytes last went to the agent, or nil if none have.
	lastSent atomic.Pointer[time.Time]

	mu     sync.Mutex
	open   map[net.Conn]bool
	closed bool
}

func (c *connections) track(conn net.Conn, port int) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	if c.open == nil {
		c.open = map[net.Conn]bool{}
	}
	c.open[conn] = true
	if port == agentPort {
		return agentConn{conn, c}, nil
	}
	return portConn{conn.(*net.TCPConn), c}, nil
}

func (c *connections) close(conn net.Conn) error {
	c.mu.Lock()
	delete(c.open, conn)
	c.mu.Unlock()
	return conn.Close()
}

func (c *connections) closeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.open {
		if tcp, ok := conn.(*net.TCPConn); ok {
			// A reset, since nobody will be there to answer a FIN.
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
	}
	c.open, c.closed = nil, true
}

// portConn keeps the methods of a TCP connection, CloseWrite among them.
type portConn struct {
	*net.TCPConn
	set *connections
}

func (p portConn) Close() error { return p.set.close(p.TCPConn) }

type agentConn struct {
	net.Conn
	set *connections
}

func (a agentConn) Write(p []byte) (int, error) {
	n, err := a.Conn.Write(p)
	a.set.lastSent.Store(new(time.Now()))
	return n, err
}

func (a agentConn) Close() error      { return a.set.close(a.Conn) }
func (a agentConn) NetConn() net.Conn { return a.Conn }
