package agent

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"

	"hutch/internal/tunnel"
)

// tunnelBuffer is large because system calls are dear in a guest.
const tunnelBuffer = 512 << 10

// serveTunnel answers CONNECT localhost:<port> with a byte stream to a server that
// listens on the guest's loopback only, which the node cannot dial itself.
func serveTunnel(w http.ResponseWriter, r *http.Request) {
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

	client, err := tunnel.Hijack(w)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		tunnel.JoinBuffered(context.Background(), client, server, tunnelBuffer)
	}
}
