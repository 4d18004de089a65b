package harness

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Command prepares a client program: it runs in the server's network namespace,
// with the variables of `hutch env`, HUTCH_DATA_DIR, and with hutch, the E2B CLI
// and the Python that has the SDK first on its PATH.
func (s *Server) Command(t testing.TB, name string, args ...string) *exec.Cmd {
	argv := s.enterNetns(append([]string{"env", name}, args...))
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "E2B_") })
	path := []string{Path("bin"), Path("node_modules", ".bin"), Path(".venv", "bin"), Path(".cache", "tools"), os.Getenv("PATH")}
	cmd.Env = slices.Concat(inherited, s.exports, []string{
		"PATH=" + strings.Join(path, ":"), "HUTCH_DATA_DIR=" + s.DataDir, "NO_UPDATE_NOTIFIER=1",
	})
	cmd.Dir = Path()
	return cmd
}

// Output runs a Command that must succeed, and returns its standard output.
func (s *Server) Output(t testing.TB, name string, args ...string) string {
	t.Helper()
	cmd := s.Command(t, name, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", name, args, err, stdout, &stderr)
	}
	return string(stdout)
}

// Refusal runs a Command that must fail, and returns all that it printed.
func (s *Server) Refusal(t testing.TB, name string, args ...string) string {
	t.Helper()
	output, err := s.Command(t, name, args...).CombinedOutput()
	if err == nil {
		t.Fatalf("%s %q succeeded:\n%s", name, args, output)
	}
	return string(output)
}

// WithKey is a view of a running server whose API and Create send another key.
func (s *Server) WithKey(key string) *Server {
	view := *s
	view.Key = key
	return &view
}

// Response is a reply that has been read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   []byte

	t testing.TB
}

// API sends a request with the server's key. A body that is a string, a []byte
// or an io.Reader goes as it is, and any other as JSON. The headers are names
// and values in turn; an empty value removes one.
func (s *Server) API(t testing.TB, method, path string, body any, headers ...string) Response {
	t.Helper()
	return s.do(t, s.request(t, method, path, body, append([]string{"X-API-Key", s.Key}, headers...)))
}

func (s *Server) request(t testing.TB, method, path string, body any, headers []string) *http.Request {
	t.Helper()
	var reader io.Reader
	switch body := body.(type) {
	case nil:
	case string:
		reader = strings.NewReader(body)
	case []byte:
		reader = bytes.NewReader(body)
	case io.Reader:
		reader = body
	default:
		encoded, err := json.Marshal(body)
		must(t, err)
		reader = bytes.NewReader(encoded)
	}
	request, err := http.NewRequest(method, s.URL+path, reader)
	must(t, err)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Del(pair[0])
		if pair[1] != "" {
			request.Header.Set(pair[0], pair[1])
		}
	}
	return request
}

func (s *Server) do(t testing.TB, request *http.Request) Response {
	t.Helper()
	client := *s.HTTP
	client.Timeout = patience
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return Response{Status: response.StatusCode, Header: response.Header, Body: body, t: t}
}

// Want fails the test unless the reply has that status.
func (r Response) Want(status int) Response {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("status %d, want %d: %.2000s", r.Status, status, r.Body)
	}
	return r
}

// WantError fails the test unless the reply has that status and is a JSON error,
// with the status as its code, whose message holds the given text.
func (r Response) WantError(status int, text string) {
	r.t.Helper()
	var body struct {
		Code    int
		Message string
	}
	r.Want(status).JSON(&body)
	if body.Code != status || !strings.Contains(body.Message, text) {
		r.t.Fatalf("want code %d and %q in %.2000s", status, text, r.Body)
	}
}

// JSON decodes the body into v.
func (r Response) JSON(v any) {
	r.t.Helper()
	if err := json.Unmarshal(r.Body, v); err != nil {
		r.t.Fatalf("%v in %.2000s", err, r.Body)
	}
}
