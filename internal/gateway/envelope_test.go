package gateway

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAnOversizedMessageIsRefusedByItsEnvelope(t *testing.T) {
	f := newFleet(t, Limits{}, map[string]http.HandlerFunc{"a": func(http.ResponseWriter, *http.Request) { t.Error("the agent was called") }})
	front := httptest.NewServer(f.gateway.Handler(nil))
	defer front.Close()
	const size = 1 << 30
	envelope := binary.BigEndian.AppendUint32([]byte{0}, size)
	for _, media := range []string{"application/connect+json", "application/grpc-web+proto"} {
		for _, framing := range []string{fmt.Sprint("Content-Length: ", envelopeSize+size, "\r\n"), "Transfer-Encoding: chunked\r\n\r\n5"} {
			conn, err := net.Dial("tcp", front.Listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
			// The message itself never comes.
			var head bytes.Buffer
			_ = f.request(t.Context(), "a", "/", media, "").Header.Write(&head)
			_, _ = fmt.Fprintf(conn, "POST /process.Process/Start HTTP/1.1\r\nHost: a\r\n%s%s\r\n%s\r\n", &head, framing, envelope)
			reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil {
				t.Fatalf("%s with %q: %v", media, framing, err)
			}
			_ = conn.(*net.TCPConn).CloseWrite()
			body, _ := io.ReadAll(reply.Body)
			if said := reply.Header.Get("Grpc-Message") + string(body); !strings.Contains(said, "larger than the limit") {
				t.Errorf("%s with %q was told %q", media, framing, said)
			}
			_ = conn.Close()
		}
	}
}
