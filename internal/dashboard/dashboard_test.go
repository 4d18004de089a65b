package dashboard

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestHandler(t *testing.T) {
	handler := Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	for _, c := range []struct {
		method, path string
		status       int
		kind         string
	}{
		{"GET", "/", http.StatusFound, ""},
		{"GET", "/dashboard", http.StatusFound, ""},
		{"GET", "/dashboard/", http.StatusOK, "text/html"},
		{"GET", "/dashboard/main.js", http.StatusOK, "text/javascript"},
		{"GET", "/dashboard/lib/LICENSES.txt", http.StatusOK, "text/plain"},
		{"GET", "/dashboard/lib", http.StatusNotFound, ""},
		{"GET", "/dashboard/../dashboard.go", http.StatusNotFound, ""},
		{"POST", "/dashboard/", http.StatusTeapot, ""},
		{"GET", "/dashboards", http.StatusTeapot, ""},
		{"GET", "/sandboxes", http.StatusTeapot, ""},
	} {
		request := httptest.NewRequestWithContext(t.Context(), c.method, c.path, nil)
		request.Header.Set("If-None-Match", "*")
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, request)
		if kind := reply.Header().Get("Content-Type"); reply.Code != c.status || !strings.HasPrefix(kind, c.kind) {
			t.Errorf("%s %s is %d %s, want %d %s", c.method, c.path, reply.Code, kind, c.status, c.kind)
		}
	}
}

func TestGzipGivesTheSameFile(t *testing.T) {
	server := httptest.NewServer(Handler(nil))
	defer server.Close()
	reply, err := server.Client().Get(server.URL + Path + "main.js")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	got, err := io.ReadAll(reply.Body)
	if want, _ := static.ReadFile("static/main.js"); err != nil || !reply.Uncompressed || string(got) != string(want) {
		t.Errorf("got %d of %d bytes, compressed: %v, error: %v", len(got), len(want), reply.Uncompressed, err)
	}
}
