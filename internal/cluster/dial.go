package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
	"hutch/internal/tunnel"
)

// A byte stream begins as GET /dial?sandbox=&run=&port=, which a node answers with
// 101 once it has reached the port. From then on TLS's close_notify is the end of
// one direction, and a TCP reset is a cut.
const (
	dialPath     = "/dial"
	dialPatience = 15 * time.Second
)

// Dial connects to a guest's port, with the errors of a node's own Dial.
func (c *Client) Dial(ctx context.Context, run *nodev1.Run, port int) (net.Conn, error) {
	bounded, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	conn, err := c.streams.DialContext(bounded, "tcp", c.address)
	if err != nil {
		return nil, linkError(ctx, err)
	}
	stream := &stream{Conn: conn.(*tls.Conn), early: bufio.NewReaderSize(conn, 256)}
	stop := context.AfterFunc(bounded, func() { _ = conn.SetDeadline(time.Now()) })
	reply, err := stream.request(run, port)
	if err == nil && reply.StatusCode != http.StatusSwitchingProtocols {
		defer conn.Close()
		defer stop()
		return nil, refusal(reply, port)
	}
	if !stop() || err != nil {
		_ = stream.NetConn().Close()
		return nil, linkError(ctx, errors.Join(err, bounded.Err()))
	}
	return stream, nil
}

func linkError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return unavailable(err)
}

// stream keeps the methods of a TLS connection, CloseWrite among them.
type stream struct {
	*tls.Conn
	// early has what the guest said along with the node's answer.
	early *bufio.Reader
}

func (s *stream) request(run *nodev1.Run, port int) (*http.Response, error) {
	query := url.Values{"sandbox": {run.GetSandboxId()}, "run": {strconv.FormatInt(run.GetNumber(), 10)}, "port": {strconv.Itoa(port)}}
	if _, err := fmt.Fprintf(s.Conn, "GET %s?%s HTTP/1.1\r\nHost: node\r\n\r\n", dialPath, query.Encode()); err != nil {
		return nil, err
	}
	return http.ReadResponse(s.early, nil)
}

func (s *stream) Read(data []byte) (int, error) { return s.early.Read(data) }

// Close does not wait, as TLS would, for a peer that has stopped reading.
func (s *stream) Close() error { return s.NetConn().Close() }

func refusal(reply *http.Response, port int) error {
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 1024))
	switch reason := errors.New(string(text)); reply.StatusCode {
	case http.StatusGone:
		return connect.NewError(connect.CodeNotFound, reason)
	case http.StatusServiceUnavailable:
		return connect.NewError(connect.CodeUnavailable, reason)
	case http.StatusMisdirectedRequest:
		return fmt.Errorf("port %d: %w", port, syscall.ECONNREFUSED)
	default:
		return reason
	}
}

func statusOf(err error) int {
	switch {
	case connect.CodeOf(err) == connect.CodeNotFound:
		return http.StatusGone
	case connect.CodeOf(err) == connect.CodeUnavailable:
		return http.StatusServiceUnavailable
	case errors.Is(err, syscall.ECONNREFUSED):
		return http.StatusMisdirectedRequest
	default:
		return http.StatusBadGateway
	}
}

func (s *Server) serveDial(w http.ResponseWriter, r *http.Request, node Node) {
	query := r.URL.Query()
	number, _ := strconv.ParseInt(query.Get("run"), 10, 64)
	port, _ := strconv.Atoi(query.Get("port"))
	guest, err := node.Dial(r.Context(), &nodev1.Run{SandboxId: query.Get("sandbox"), Number: number}, port)
	if err != nil {
		w.WriteHeader(statusOf(err))
		_, _ = io.WriteString(w, err.Error())
		return
	}
	defer guest.Close()
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	caller := conn.(*tls.Conn)
	socket := caller.NetConn().(*net.TCPConn)
	// Until the guest has ended its side, any close is a reset, that of a crash too.
	// Otherwise a download that was cut would look whole.
	_ = socket.SetLinger(0)
	cut := func() {
		_ = socket.Close()
		_ = guest.Close()
	}
	defer cut()
	defer context.AfterFunc(s.closed, cut)()
	if _, err := io.WriteString(caller, "HTTP/1.1 101 Switching Protocols\r\n\r\n"); err != nil {
		return
	}

	var outbound sync.WaitGroup
	outbound.Go(func() {
		if tunnel.Copy(caller, guest) != nil {
			cut()
			return
		}
		_ = socket.SetLinger(-1)
		endWriting(caller)
	})
	if tunnel.Copy(guest, caller) == nil {
		if half, ok := guest.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}
	// The caller may read on. It is done when it closes the connection itself.
	_, _ = io.Copy(io.Discard, socket)
	cut()
	outbound.Wait()
}

// endWriting sends close_notify, which TLS gives up after 5 s if the caller is slow to read.
func endWriting(caller *tls.Conn) {
	if caller.CloseWrite() != nil {
		_ = caller.NetConn().(*net.TCPConn).CloseWrite()
	}
}
