package network

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/tunnel"
)

const (
	maxHead     = 64 << 10
	headTimeout = 10 * time.Second
)

// peekName reads the SNI or the Host that a connection opens with. It gives ""
// if there is none, and in any case all the bytes that it took.
func peekName(conn net.Conn, port uint16) (name string, head []byte, isHTTP bool) {
	_ = conn.SetReadDeadline(time.Now().Add(headTimeout))
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()

	var taken bytes.Buffer
	reader := io.TeeReader(io.LimitReader(conn, maxHead), &taken)
	if port == httpsPort {
		_ = tls.Server(mute{tunnel.Buffered(conn, reader)}, &tls.Config{
			GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				name = sandbox.Hostname(hello.ServerName)
				return nil, errors.ErrUnsupported
			},
		}).Handshake()
	} else if request, err := http.ReadRequest(bufio.NewReader(reader)); err == nil {
		name, isHTTP = hostOf(request), true
	}
	return name, taken.Bytes(), isHTTP
}

func hostOf(request *http.Request) string {
	return sandbox.Hostname((&url.URL{Host: request.Host}).Hostname())
}

// mute drops what is written to it.
type mute struct{ net.Conn }

func (mute) Write(p []byte) (int, error) { return len(p), nil }
