package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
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

	conn, err := r.guest.dial(ctx, port)
	if errors.Is(err, syscall.ECONNREFUSED) && port != agentPort {
		conn, err = r.guest.tunnel(ctx, port)
	}
	if err == nil {
		conn, err = r.connections.track(conn, port)
	}
	if err != nil && r.ended.Err() != nil {
		return nil, errGone(which)
	}
	return conn, err
}

func (g *guest) dial(ctx context.Context, port int) (net.Conn, error) {
	if port == agentPort && g.connects {
		return g.Connect()
	}
	return g.link.Dial(ctx, port)
}

// tunnel asks the agent for a connection to the guest's loopback. It crosses the
// link, where a reset can tell a cut reply from a whole one.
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
