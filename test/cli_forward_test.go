package test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"hutch/test/harness"
)

// echoAfterEnd speaks first, and answers only once the caller has finished sending.
const echoAfterEnd = `
import socket
server = socket.create_server(("127.0.0.1", 7000))
print("listening", flush=True)
while True:
    with server.accept()[0] as caller:
        caller.sendall(b"hello")
        caller.sendall(caller.makefile("rb").read())
`

func TestCLIForward(t *testing.T) {
	c := newCLI(t)
	server, _ := c.start(`hutch exec $id python3 -c '` + echoAfterEnd + `'`)
	server.await("listening")
	forward, _ := c.start(`hutch forward $id :7000 :7001`)
	forward.await("-> 7001")
	addresses := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(forward.text(), 2)
	dial := func(i int) *net.TCPConn {
		conn, err := net.Dial("tcp", addresses[i])
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		if _, err := io.ReadFull(conn, make([]byte, len("hello"))); (err == nil) != (i == 0) {
			t.Fatalf("the greeting from %s: %v", addresses[i], err)
		}
		return conn.(*net.TCPConn)
	}

	sent := make([]byte, 3<<20)
	_, _ = rand.Read(sent)
	conn := dial(0)
	_, _ = conn.Write(sent)
	_ = conn.CloseWrite()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes came back: %v", len(got), err)
	}
	dial(1)
	forward.await("nothing in the sandbox listens on port 7001")
	c.fails(`hutch forward $id 70000`, 80, "up to 65535")
	interrupted, _ := c.start(`hutch forward $id :7000`)
	interrupted.await("-> 7000")
	_ = interrupted.Process.Signal(syscall.SIGINT)
	interrupted.ends(0)

	conn = dial(0)
	c.run(`hutch kill $id`)
	if _, err := io.ReadAll(conn); err == nil {
		t.Error("a connection that was cut ended cleanly")
	}
	dial(1)
	forward.ends(1)
	forward.await("is gone")
	server.ends(125)
}

func TestTunnelRefusals(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, nil)
	open := func(port string, headers ...string) harness.Response {
		return box.Envd(t, http.MethodGet, "/v1/tunnel?port="+port, nil, append([]string{"Connection", "Upgrade", "Upgrade", "tcp"}, headers...)...)
	}
	open("80", "X-Access-Token", "").WantError(http.StatusUnauthorized, "token")
	open("80", "X-Access-Token", box.Server.Key).WantError(http.StatusUnauthorized, "token")
	open("80", "Upgrade", "").WantError(http.StatusBadRequest, "Upgrade")
	open("049983").WantError(http.StatusBadRequest, "has no tunnel")
	open("0").WantError(http.StatusBadRequest, "not a port")
}
