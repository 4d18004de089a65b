package agent

import (
	"io"
	"net"
	"net/http"
	"strconv"
)

const tunnelBufferSize = 128 << 10

// tunnel answers CONNECT localhost:<port> with a byte stream to a server that
// listens on the guest's loopback only, which the node cannot dial itself.
func tunnel(w http.ResponseWriter, r *http.Request) {
	host, port, _ := net.SplitHostPort(r.Host)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host != "localhost" {
		http.Error(w, "the target must be localhost:<port>", http.StatusBadRequest)
		return
	}
	dialer := net.Dialer{KeepAlive: -1}
	server, err := dialer.DialContext(r.Context(), "tcp4", "127.0.0.1:"+port)
	if err != nil {
		server, err = dialer.DialContext(r.Context(), "tcp6", "[::1]:"+port)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()

	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}

	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(server, early); err == nil {
			relay(server, client)
		}
	}()
	relay(client, server)
	<-sent
}

// relay copies one direction. It passes a clean end on as a half-close, and a
// failure as a reset of both sides, so that a cut stream never looks whole.
func relay(dst, src net.Conn) {
	to, ok := dst.(*net.TCPConn)
	if !ok {
		return
	}
	// The wrappers keep io.CopyBuffer to this buffer: few, large system calls.
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{src}, make([]byte, tunnelBufferSize))
	if err == nil {
		_ = to.CloseWrite()
		return
	}
	_ = to.SetLinger(0)
	_ = to.Close()
	_ = src.Close()
}
