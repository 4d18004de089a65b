package test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"hutch/test/harness"
)

func TestACrowdOfStrangersKeepsOutNoCallerWithACredential(t *testing.T) {
	t.Parallel()
	// The server has one place for strangers in each MiB.
	const places, output = 1024, 20 << 20
	s := harness.Start(t, harness.Options{MemoryMiB: places, Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	dial := func() net.Conn {
		conn, err := s.Dial(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
		noError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		noError(t, conn.SetDeadline(time.Now().Add(3*time.Minute)))
		return conn
	}
	ask := func(conn net.Conn, request *http.Request) *http.Response {
		noError(t, request.Write(conn))
		reply, err := http.ReadResponse(bufio.NewReader(conn), request)
		noError(t, err)
		return reply
	}
	list := func(conn net.Conn) {
		t.Helper()
		request, _ := http.NewRequest(http.MethodGet, s.URL+"/v2/sandboxes", nil)
		request.Header.Set("X-API-Key", s.Key)
		listed, err := io.ReadAll(ask(conn, request).Body)
		noError(t, errors.Join(err, contains(string(listed), box.ID)))
	}
	idle := dial()
	list(idle)
	command := fmt.Sprintf(`{"process":{"cmd":"head","args":["-c","%d","/dev/zero"]}}`, output)
	unread := ask(dial(), box.Request(t, "POST", "/process.Process/Start", harness.Frame(0, []byte(command)), "Content-Type", "application/connect+json"))

	first := dial()
	for range 2 * places {
		dial()
	}
	list(dial())
	list(idle)
	// The server would close it after its wait for headers too, but with no reset.
	if _, err := first.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the first of the crowd was not dropped: %v", err)
	}
	stream, err := io.ReadAll(unread.Body)
	noError(t, err)
	if result, err := harness.ParseResult(stream); err != nil || len(result.Stdout) != output {
		t.Errorf("a reader that waited got %d bytes, and %.200v", len(result.Stdout), err)
	}
}
