package test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hutch/test/harness"
)

func wantWithin(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("want %q in:\n%s", want, got)
	}
}

func TestServePrintsWhatToPaste(t *testing.T) {
	t.Parallel()
	harness.OneMachine(t)
	s := harness.Shared(t)
	if strings.Contains(s.Log(), s.Key) {
		t.Error("the API key is in the server's log")
	}
	pasted := strings.Join(regexp.MustCompile(`(?m)^export .*\n`).FindAllString(s.Log(), -1), "")
	fromLog := s.Output(t, "env", "-i", "sh", "-c", pasted+"env")
	fromEnv := s.Output(t, "hutch", "env")
	for _, want := range []string{
		"E2B_API_URL=" + s.URL, "E2B_SANDBOX_URL=" + s.URL, "E2B_VOLUME_API_URL=" + s.URL,
		"E2B_DOMAIN=" + strings.Replace(s.URL, "http://127.0.0.1", "localhost", 1), "E2B_API_KEY=" + s.Key,
	} {
		wantWithin(t, fromLog, want+"\n")
		wantWithin(t, fromEnv, "export "+want+"\n")
	}
}

func TestServeSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	harness.OneMachine(t)
	s := harness.Shared(t)
	serve := func(dir string, args ...string) string {
		return s.Refusal(t, "hutch", append([]string{"serve", "--data-dir", dir}, args...)...)
	}
	wantWithin(t, serve(s.DataDir, "--listen=127.0.0.1:0"), "is in use by another server")
	wantWithin(t, serve(t.TempDir(), "--listen", strings.TrimPrefix(s.URL, "http://")), "choose another address with --listen")
	wantWithin(t, serve(t.TempDir(), "--listen=127.0.0.1:0", "--max-body-mib=0"), "cannot be zero")

	unreachable := serve(t.TempDir(), "--listen=127.0.0.1:0", "--database-url=postgres://hutch:hunter2@127.0.0.1:1/hutch")
	if wantWithin(t, unreachable, "open the database"); strings.Contains(unreachable, "hunter2") {
		t.Errorf("the password is in %s", unreachable)
	}

	newer := t.TempDir()
	if err := os.WriteFile(filepath.Join(newer, "format"), []byte("1000\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantWithin(t, serve(newer), "has format 1000")

	// The program is opened first, since the checkout may be closed to others.
	const asNobody = `exec 3<bin/hutch; exec setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/3 "$@"`
	wantWithin(t, s.Refusal(t, "sh", "-c", asNobody, "sh", "serve"), "run this with sudo")
	wantWithin(t, s.Refusal(t, "sh", "-c", asNobody, "sh", "env"), "run this with sudo")
	wantWithin(t, s.Refusal(t, "hutch", "env", "--data-dir", t.TempDir()), "no server is running")
}

func TestSecondServerKeepsToItself(t *testing.T) {
	t.Parallel()
	first := harness.Shared(t)
	second := harness.Start(t, harness.Options{
		DataDir: filepath.Join(t.TempDir(), "it's a,b:c=d?e#f%20é", strings.Repeat("long", 40)),
		Env:     []string{"HUTCH_DOMAIN=boxes.test", "HUTCH_MAX_BODY_MIB=2", "HUTCH_POOL_SIZE=0"},
	})
	wantWithin(t, second.Output(t, "hutch", "env"), "E2B_DOMAIN=boxes.test\n")

	mine := first.Create(t, nil)
	theirs := second.Create(t, harness.Object{"metadata": harness.Object{"large": strings.Repeat("x", 1<<20)}})
	second.API(t, "POST", "/sandboxes/"+theirs.ID+"/pause", nil).Want(http.StatusNoContent)
	second.API(t, "POST", "/v2/sandboxes/"+theirs.ID+"/connect", nil).Want(http.StatusCreated)
	wantWithin(t, theirs.Run(t, "echo $E2B_SANDBOX_ID"), theirs.ID)
	second.API(t, "GET", "/v2/sandboxes", nil, "X-API-Key", first.Key).WantError(http.StatusUnauthorized, "unknown")
	second.API(t, "GET", "/sandboxes/"+mine.ID, nil).WantError(http.StatusNotFound, mine.ID)

	second.Stop(t)
	wantWithin(t, mine.Run(t, "echo $E2B_SANDBOX_ID"), mine.ID)
}

func TestSettingsAreDocumented(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(harness.Path("docs", "settings.md"))
	if err != nil {
		t.Fatal(err)
	}
	help := harness.Shared(t).Output(t, "hutch", "serve", "--help")
	for _, match := range regexp.MustCompile(`(?m)^ {2,6}--([a-z0-9-]+)`).FindAllStringSubmatch(help, -1) {
		if !strings.Contains(string(manual), "`--"+match[1]) {
			t.Errorf("docs/settings.md lacks --%s", match[1])
		}
		if variable := "$HUTCH_" + strings.ToUpper(strings.ReplaceAll(match[1], "-", "_")); !strings.Contains(help, variable) {
			t.Errorf("there is no %s", variable)
		}
	}
}

func TestServerMayHaveANameThatStartsWithANumber(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	request, err := http.NewRequest(http.MethodGet, s.URL+"/v2/sandboxes", nil)
	noError(t, err)
	request.Host = "01-prod.example.com"
	request.Header.Set("X-API-Key", s.Key)
	reply, err := s.HTTP.Do(request)
	noError(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		t.Fatal(reply.Status)
	}
}
