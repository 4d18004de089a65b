package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestSlowClientsAreDropped(t *testing.T) {
	const patience = 50 * time.Millisecond
	server := httptest.NewUnstartedServer(nil)
	server.Config = newWebServer()
	if server.Config.ReadHeaderTimeout == 0 || server.Config.IdleTimeout == 0 {
		t.Fatal("the server waits for ever")
	}
	server.Config.ReadHeaderTimeout, server.Config.IdleTimeout = patience, patience
	server.Config.Handler = boundLeftovers(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = w.Write(make([]byte, 64<<10))
		}
	}), patience)
	server.Start()
	defer server.Close()
	for _, sent := range []string{
		"",
		"GET / HTTP/1.1\r\nHost:",
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n",
	} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		_, _ = io.WriteString(conn, sent)
		_, err = io.Copy(io.Discard, conn)
		if failure, ok := err.(net.Error); ok && failure.Timeout() { //nolint:errorlint // A socket's own error.
			t.Errorf("a client that stops after %q is kept", sent)
		}
		_ = conn.Close()
	}
}

func FuzzParseOrigin(f *testing.F) {
	for _, seed := range []string{"https://a.example/", "http://[::1]:80", "https://u:p@a/b?c#d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if origin, err := parseOrigin(text); err == nil && (origin.Hostname() == "" || origin.User != nil || origin.RequestURI() != "/") {
			t.Errorf("%q gave %q", text, origin)
		}
	})
}
