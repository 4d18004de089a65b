package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hutch/internal/sandbox"
)

func TestRouter(t *testing.T) {
	var rt router
	for _, pattern := range []string{"GET /templates/{x}/tags", "GET /templates/aliases/{x}", "GET /templates/{x}", "GET /templates"} {
		rt.handle(pattern, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, pattern, " ", r.PathValue("x")) })
	}
	for _, c := range []struct {
		request string
		status  int
		body    string
	}{
		{"GET /templates", 200, "GET /templates "},
		{"GET /templates/aliases/tags", 200, "GET /templates/aliases/{x} tags"},
		{"GET /templates/a/tags", 200, "GET /templates/{x}/tags a"},
		{"GET /templates/team%2Ftags%3Av1", 200, "GET /templates/{x} team/tags:v1"},
		{"PUT /templates/a", 501, "PUT /templates/a is not implemented"},
		{"GET /unstable/teams/a", 501, "GET /unstable/teams/a is not implemented"},
		{"GET /favicon.ico", 404, `{"code":404,`},
		{"GET /templates/a%00", 400, "NUL"},
		{"GET /templates?name=%ff", 400, "UTF-8"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		reply := httptest.NewRecorder()
		rt.ServeHTTP(reply, httptest.NewRequest(method, target, nil))
		if reply.Code != c.status || !strings.Contains(reply.Body.String(), c.body) {
			t.Errorf("%s: %d %s", c.request, reply.Code, reply.Body)
		}
	}
}

func TestSDKsAreToldNotToWaitForATemplate(t *testing.T) {
	reply := httptest.NewRecorder()
	writeError(reply, httptest.NewRequest(http.MethodPost, "/sandboxes", nil), sandbox.Errorf(sandbox.ErrBeingMade, "minutes"))
	if reply.Code != http.StatusServiceUnavailable || reply.Header().Get("Retry-After") != "60" {
		t.Errorf("%d %v", reply.Code, reply.Header())
	}
}
