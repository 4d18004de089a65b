package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

// Dial connects to a TCP port of a run, even one bound to the guest's loopback.
// Stop closes the connection.
//
// Errors: not_found if the run is not here, unavailable while it is frozen, and
// one that wraps syscall.ECONNREFUSED if nothing listens.
func (n *Node) Dial(ctx context.Context, which *nodev1.Run, port int) (net.Conn, error) {
	r, err := n.find(which)
	if err != nil {
		return nil, err
	}
	if r.frozen.Load() {
		return nil, failure(connect.CodeUnavailable, "sandbox %s is frozen", r.id)
	}
	ctx, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	defer context.AfterFunc(r.ended, cancel)()

	conn, err := r.guest.link.Dial(ctx, port)
	if errors.Is(err, syscall.ECONNREFUSED) && port != agentPort {
		conn, err = r.guest.tunnel(ctx, port)
	}
	if err == nil {
		conn, err = r.connections.track(conn.(*net.TCPConn), port)
	}
	if err != nil && r.ended.Err() != nil {
		return nil, errGone(which)
	}
	return conn, err
}

// tunnel asks the agent for a connection to the guest's loopback.
func (g *guest) tunnel(ctx context.Context, port int) (net.Conn, error) {
	conn, err := g.link.Dial(ctx, agentPort)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	err = requestTunnel(conn, port)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func requestTunnel(conn net.Conn, port int) error {
	if _, err := fmt.Fprintf(conn, "CONNECT localhost:%[1]d HTTP/1.1\r\nHost: localhost:%[1]d\r\n\r\n", port); err != nil {
		return err
	}
	// A byte at a time, so that what the server says first stays in the socket.
	var head []byte
	for !bytes.HasSuffix(head, []byte("\r\n\r\n")) {
		var next [1]byte
		if _, err := io.ReadFull(conn, next[:]); err != nil {
			return err
		}
		if head = append(head, next[0]); len(head) > maxTunnelReply {
			return errors.New("the agent's reply is too long")
		}
	}
	if !bytes.HasPrefix(head, []byte("HTTP/1.1 200")) {
		return fmt.Errorf("port %d: %w", port, syscall.ECONNREFUSED)
	}
	return nil
}

const maxTunnelReply = 1024

// connections is the open connections to one run.
type connections struct {
	mu sync.Mutex
	// open has the port that each leads to.
	open   map[*net.TCPConn]int
	closed bool
}

// trackedConn keeps the methods of a TCP connection, CloseWrite among them.
type trackedConn struct {
	*net.TCPConn
	set *connections
}

func (c *connections) track(conn *net.TCPConn, port int) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	if c.open == nil {
		c.open = map[*net.TCPConn]int{}
	}
	c.open[conn] = port
	return trackedConn{conn, c}, nil
}

func (t trackedConn) Close() error {
	t.set.mu.Lock()
	delete(t.set.open, t.TCPConn)
	t.set.mu.Unlock()
	return t.TCPConn.Close()
}

func (c *connections) closeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.open {
		// A reset, since nobody will be there to answer a FIN.
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
	c.open, c.closed = nil, true
}
