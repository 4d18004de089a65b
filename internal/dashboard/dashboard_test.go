package dashboard

import (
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
