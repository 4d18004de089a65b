package harness

import (
	"net/http"
	"os"
	"os/exec"
	"testing"
)

const lentURL, lentDataDir = "HARNESS_LENT_URL", "HARNESS_LENT_DATA_DIR"

// Lend prepares another package's test program, whose Shared server will be this one,
// at the given URL.
func (s *Server) Lend(t testing.TB, url, program string, args ...string) *exec.Cmd {
	argv := s.enterNetns(append([]string{program}, args...))
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), lentURL+"="+url, lentDataDir+"="+s.DataDir)
	return cmd
}

func borrow() (*Server, error) {
	s := &Server{URL: os.Getenv(lentURL), DataDir: os.Getenv(lentDataDir), lent: true}
	s.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	return s, s.readExports()
}

// OneMachine marks a test that is about a single machine's server, as is any that
// starts its own. The cluster's run of the package passes over it.
func OneMachine(t testing.TB) {
	t.Helper()
	if os.Getenv(lentURL) != "" {
		t.Skip("it is about one machine, where make test runs it")
	}
}
