// Package tunnel carries a TCP connection over another, so that its end and its
// failure both get across. Who may connect to what is left to the callers.
package tunnel

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
)

const (
	// Path is the route, on a sandbox's API, that takes ?port=.
	Path = "/v1/tunnel"
	// Protocol is the value of the Upgrade header.
	Protocol = "tcp"

	// A buffer begins small, for the many connections that carry little, and doubles when it fills.
	firstBuffer, largestBuffer = 16 << 10, 128 << 10
)

// Join copies both ways until both have ended, and closes the connections. A
// clean end is passed on as a half-close. A failure, or the end of ctx, resets
// both sides, so that a cut stream never looks whole.
func Join(ctx context.Context, a, b net.Conn) { JoinBuffered(ctx, a, b, largestBuffer) }

// JoinBuffered is Join with buffers that may grow to that size.
func JoinBuffered(ctx context.Context, a, b net.Conn, size int) {
	abort := func() {
		Reset(a)
		Reset(b)
	}
	defer context.AfterFunc(ctx, abort)()
	var directions sync.WaitGroup
	for _, ends := range [][2]net.Conn{{a, b}, {b, a}} {
		directions.Go(func() {
			if pass(ends[0], ends[1], size) != nil {
				abort()
			}
		})
	}
	directions.Wait()
	_ = a.Close()
	_ = b.Close()
}

// Copy is io.Copy in few, large system calls.
func Copy(to io.Writer, from io.Reader) error { return copyBuffered(to, from, largestBuffer) }

func copyBuffered(to io.Writer, from io.Reader, size int) error {
	for buffer := make([]byte, firstBuffer); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		switch {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case n == len(buffer) && n < size:
			buffer = make([]byte, min(2*n, size))
		}
	}
}

func pass(to, from net.Conn, size int) error {
	if err := copyBuffered(to, from, size); err != nil {
		return err
	}
	if half, ok := beneath[interface{ CloseWrite() error }](to); ok {
		return half.CloseWrite()
	}
	return to.Close()
}

// Reset closes a connection so that its peer sees a failure.
func Reset(conn net.Conn) {
	if socket, ok := beneath[interface {
		io.Closer
		SetLinger(seconds int) error
	}](conn); ok {
		_ = socket.SetLinger(0)
		_ = socket.Close()
	}
	_ = conn.Close()
}

// beneath finds the outermost layer of a connection that is a T.
func beneath[T any](conn net.Conn) (T, bool) {
	found, ok := conn.(T)
	if layer, wraps := conn.(interface{ NetConn() net.Conn }); !ok && wraps {
		return beneath[T](layer.NetConn())
	}
	return found, ok
}

// Hijack takes over a request's connection, with what the server has read ahead in it.
func Hijack(w http.ResponseWriter) (net.Conn, error) {
	conn, ahead, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	return Buffered(conn, io.MultiReader(io.LimitReader(ahead, int64(ahead.Reader.Buffered())), conn)), nil
}

// Buffered is a connection that is read through r, which has read ahead in it.
func Buffered(conn net.Conn, r io.Reader) net.Conn { return buffered{conn, r} }

type buffered struct {
	net.Conn
	reader io.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.reader.Read(p) }
func (b buffered) NetConn() net.Conn          { return b.Conn }
