// Package harness runs real Hutch servers for end-to-end tests and benchmarks.
//
// The tests, their clients and the servers all live in a network namespace that
// has only loopback, so nothing that a test or a guest sends can leave the
// machine. Each server has a cgroup that caps its memory and processes, and must
// leave nothing behind when it stops.
//
// The programs come from bin/ and the clients from node_modules and .venv; the
// Makefile puts them there.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"hutch/test/postgres"
)

// patience bounds every wait. It is long because a loaded machine must not fail a test.
const patience = 3 * time.Minute

const isolatedVariable = "HARNESS_ISOLATED"

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	var err error
	if os.Getenv(isolatedVariable) == "" {
		err = rerunIsolated()
	} else {
		err = runTests(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func rerunIsolated() error {
	if os.Geteuid() != 0 {
		return errors.New("these tests run sandboxes, which needs root: use make test")
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", "HUTCH_CONFIG="+os.DevNull) // not an installed server's settings
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

func runTests(m *testing.M) (err error) {
	if err := netlink.LinkSetUp(&netlink.Device{Name: "lo"}); err != nil {
		return fmt.Errorf("bring up loopback: %w", err)
	}
	defer postgres.Stop()
	if m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if shared != nil && !shared.lent {
		if err = errors.Join(err, shared.close()); err != nil {
			err = fmt.Errorf("%w\nthe shared server's log ends:\n%s", err, shared.logTail())
		}
		err = errors.Join(err, os.RemoveAll(shared.dir))
	}
	return err
}

var (
	shared      *Server
	startShared = sync.OnceValue(func() (err error) {
		if os.Getenv(lentURL) != "" {
			shared, err = borrow()
			return err
		}
		if shared, err = newServer(Options{}); err != nil {
			return err
		}
		return shared.start()
	})
)

// Shared returns the server that all tests of the package have in common. A test
// that stops a server, or needs other settings, takes its own from Start.
func Shared(t testing.TB) *Server {
	t.Helper()
	must(t, startShared())
	return shared
}

// Path joins elements to the root of the repository.
func Path(elements ...string) string {
	return filepath.Join(root(), filepath.Join(elements...))
}

var root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("the working directory is outside the repository")
})

// Eventually calls check until it returns nil, and fails the test with its last
// error if that takes too long.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	must(t, poll(patience, check))
}

func poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
