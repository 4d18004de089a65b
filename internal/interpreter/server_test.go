package interpreter

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A testServer runs bash, the one kernel that needs nothing from the template.
// The end-to-end tests cover the others.
type testServer struct {
	*server
	t   *testing.T
	url string
}

func startTestServer(t *testing.T) *testServer {
	t.Helper()
	s := &testServer{server: newServer(netip.MustParseAddr("127.0.0.1"), t.TempDir(), t.TempDir()), t: t}
	s.become("first", "KEPT=1", "DROPPED=1")
	listening := httptest.NewServer(s.handler())
	s.url = listening.URL
	t.Cleanup(func() {
		for _, c := range s.contexts.list() {
			s.contexts.remove(c)
		}
		listening.Close()
	})
	return s
}

func (s *testServer) become(id string, env ...string) {
	s.t.Helper()
	line, _ := json.Marshal(claim{Serial: 7, SandboxID: id, Env: append(env, "PATH=/usr/bin:/bin")})
	var answer bytes.Buffer
	if err := s.takeClaim(json.NewDecoder(bytes.NewReader(line)), &answer); err != nil || answer.String() != "\x07" {
		s.t.Fatalf("claim: %v, answer %q", err, answer.String())
	}
}

func (s *testServer) post(path, body string) *http.Response {
	s.t.Helper()
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+path, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (s *testServer) start(code string, env map[string]string) io.ReadCloser {
	body, _ := json.Marshal(executeRequest{Code: &code, Language: "bash", Env: env})
	return s.post("/execute", string(body)).Body
}

// startStuck returns once a cell is running that will not end by itself.
func (s *testServer) startStuck(code string) io.ReadCloser {
	reply := s.start(code+"; echo running; while :; do sleep 1; done", nil)
	lines := bufio.NewScanner(reply)
	for !strings.Contains(lines.Text(), "running") {
		if !lines.Scan() {
			s.t.Fatal("the cell ended")
		}
	}
	return reply
}

func (s *testServer) bash(code string) string {
	s.t.Helper()
	return summary(s.t, s.start(code, nil))
}

// summary is a cell's standard output, followed by its error's name and value.
func summary(t *testing.T, reply io.Reader) string {
	t.Helper()
	events := readEvents(t, reply)
	text := textOf(events, "stdout")
	for _, event := range events {
		if event.Type == "error" {
			text += event.Name + ": " + event.Value
		}
	}
	return text
}

func wantPrefix(t *testing.T, got, prefix string) {
	t.Helper()
	if !strings.HasPrefix(got, prefix) {
		t.Errorf("got %.200q, want %q", got, prefix)
	}
}

func TestBadRequestsAreRefusedWithTheCause(t *testing.T) {
	s := startTestServer(t)
	for _, test := range []struct {
		path, body string
		status     int
		cause      string
	}{
		{"/execute", `{`, 400, "not valid"},
		{"/execute", `{}`, 400, "code is missing"},
		{"/execute", `{"code":"","context_id":"a","language":"b"}`, 400, "not both"},
		{"/execute", `{"code":"","context_id":"a"}`, 404, "context a not found"},
		{"/execute", `{"code":"","language":"../cobol"}`, 400, `"../cobol"`},
		{"/execute", `{"code":"","env_vars":{"A=B":""}}`, 400, "A=B"},
		{"/execute", `{"code":"","language":"bash","env_vars":{"$(id)":""}}`, 400, "$(id)"},
		{"/execute", `{"code":"` + strings.Repeat("a", maxRequestBytes) + `"}`, 413, "16 MiB"},
		{"/contexts", `{"cwd":"/dev/null"}`, 400, "not a directory"},
		{"/contexts/a/restart", ``, 404, "not found"},
	} {
		response := s.post(test.path, test.body)
		text, _ := io.ReadAll(response.Body)
		if response.StatusCode != test.status || !strings.Contains(string(text), test.cause) {
			t.Errorf("%s %.60s: got %d %s", test.path, test.body, response.StatusCode, text)
		}
	}
}

func TestOnlyTheNodeIsServed(t *testing.T) {
	s := startTestServer(t)
	for _, path := range []string{"/execute", "/contexts"} {
		reply := httptest.NewRecorder()
		s.handler().ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, nil))
		if reply.Code != http.StatusForbidden {
			t.Errorf("%s from another address: got %d", path, reply.Code)
		}
	}
}

func TestVariablesStayTextAndLastOneCell(t *testing.T) {
	s := startTestServer(t)
	const value = "'\"$(echo no)` \\\n!"
	wantPrefix(t, summary(t, s.start("\ufeffprintenv KEPT\r\necho end\r\n", map[string]string{"KEPT": value})), value+"\nend\n")
	wantPrefix(t, s.bash("printenv KEPT"), "1\n")
}

func TestACopyIsReseededAndAResumeIsNot(t *testing.T) {
	s := startTestServer(t)
	const seed, draw = "RANDOM=1;", "echo $RANDOM $RANDOM $RANDOM"
	seeded := s.bash(seed + draw)
	s.bash(seed + "KEPT=mine")
	s.become("first", "KEPT=1", "DROPPED=1")
	wantPrefix(t, s.bash(draw), seeded)

	s.bash(seed)
	s.become("second", "KEPT=1", "ADDED=2")
	if got := s.bash(draw); got == seeded {
		t.Errorf("the copy drew %q again", got)
	}
	wantPrefix(t, s.bash("echo $KEPT,$DROPPED,$ADDED"), "mine,,2\n")
}

func TestLeavingInterruptsAndKeepsState(t *testing.T) {
	s := startTestServer(t)
	_ = s.startStuck("x=kept").Close()
	wantPrefix(t, s.bash("echo $x"), "kept\n")
}

func TestRestartEndsACellThatIgnoresInterrupts(t *testing.T) {
	s := startTestServer(t)
	stuck := s.startStuck("x=lost; trap '' INT")
	c, _ := s.contexts.byLanguage("bash")
	if response := s.post("/contexts/"+c.ID+"/restart", ""); response.StatusCode != http.StatusOK {
		t.Fatal(response.Status)
	}
	wantPrefix(t, summary(t, stuck), "KernelError: the context was restarted")
	wantPrefix(t, s.bash("echo [$x]"), "[]\n")
}

func TestADeadKernelIsReportedOnceAndReplaced(t *testing.T) {
	s := startTestServer(t)
	wantPrefix(t, s.bash("echo last; exit 3"), "last\nDeadKernelError: the kernel died (exit status 3)")
	wantPrefix(t, s.bash("echo back"), "back\n")

	c, _ := s.contexts.byLanguage("bash")
	k, _ := c.ensureKernel()
	_ = k.cmd.Process.Kill()
	<-k.life.Done()
	wantPrefix(t, s.bash("echo unseen"), "DeadKernelError")
	wantPrefix(t, s.bash("echo back"), "back\n")
}

func TestLargeOutputArrivesWhole(t *testing.T) {
	got := startTestServer(t).bash("yes é | head -n 1000000")
	if got != strings.Repeat("é\n", 1000000) {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestAKernelThatCannotStartSaysWhy(t *testing.T) {
	s := startTestServer(t)
	data := t.TempDir()
	spec := `{"argv":["sh","-c","echo no licence >&2; exit 1"],"language":"Broken"}`
	if err := os.MkdirAll(filepath.Join(data, "kernels/b"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(data, "kernels/b/kernel.json"), []byte(spec), 0o600); err != nil {
		t.Fatal(err)
	}
	s.become("first", "JUPYTER_PATH="+data)
	response := s.post("/contexts", `{"language":"broken"}`)
	text, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusInternalServerError || !strings.Contains(string(text), "no licence") {
		t.Errorf("got %d %s", response.StatusCode, text)
	}
	if n := len(s.contexts.list()); n != 2 {
		t.Errorf("%d contexts are listed", n)
	}
}
