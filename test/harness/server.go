package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hutch/internal/datadir"
)

// Options says how a server differs from the default.
type Options struct {
	// Args follow `hutch serve`.
	Args []string
	// Listen replaces the address that the harness would choose, and may serve TLS.
	// URL is then the server's plain one on loopback.
	Listen string
	// Env holds more NAME=value pairs for the server.
	Env []string
	// Programs replaces bin/ as the directory of the server and its engine.
	Programs string
	// DataDir replaces the temporary data directory.
	DataDir string
	// Netns is the path of a network namespace, with loopback up, for the server
	// and its clients.
	Netns string
	// MemoryMiB and Pids cap the server with its sandboxes. Zero means 8 GiB and 8192.
	MemoryMiB, Pids int
}

// Server is one `hutch serve` and its data directory. It keeps its URL over restarts.
type Server struct {
	// Options may be changed between a stop and the next Start.
	Options
	// URL is the origin of the API and the gateway.
	URL string
	// Key is the first API key.
	Key string
	// HTTP reaches the server, in whichever namespace it is.
	HTTP *http.Client

	dir         string
	cgroup      *cgroup
	linksBefore []string
	exports     []string
	// lent says that another process runs the server: see Lend.
	lent bool

	process *os.Process // nil while the server is down
	exited  chan struct{}
	exitErr error
}

// Start runs a server and returns once it is healthy. When the test ends the
// server is stopped, and the test fails if it has left anything behind.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s := New(t, options)
	s.Start(t)
	return s
}

// New is Start for a server that is to be run later.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	OneMachine(t)
	s, err := newServer(options)
	must(t, err)
	t.Cleanup(func() {
		if err := s.close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("the server's log ends:\n%s", s.logTail())
		}
		must(t, os.RemoveAll(s.dir))
	})
	return s
}

// Ports are counted from below the ephemeral range, so that no other socket of the
// namespace takes one while its server is down.
const firstPort = 21000

var serverCount atomic.Int32

// NextPort gives a port that no other test has.
func NextPort() string { return fmt.Sprint(firstPort + serverCount.Add(1)) }

func newServer(options Options) (*Server, error) {
	dir, err := os.MkdirTemp("", "hutch-test-")
	if err != nil {
		return nil, err
	}
	s := &Server{Options: options, dir: dir}
	s.DataDir = cmp.Or(s.DataDir, filepath.Join(dir, "data"))
	s.HTTP = &http.Client{Transport: &http.Transport{DialContext: s.Dial, MaxIdleConnsPerHost: 64}}
	s.URL = "http://127.0.0.1:" + NextPort()
	if s.linksBefore, err = links(s.Netns); err != nil {
		return nil, err
	}
	if s.cgroup, err = newCgroup(filepath.Base(dir), cmp.Or(s.MemoryMiB, 8192), cmp.Or(s.Pids, 8192)); err != nil {
		return nil, err
	}
	return s, nil
}

// Start runs the server again after Stop or Kill, and returns once it is healthy.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	must(t, s.start())
}

// Launch is Start for a server that is not expected to become healthy at once.
func (s *Server) Launch(t testing.TB) {
	t.Helper()
	must(t, s.launch())
	must(t, s.readExports())
}

// LaunchNode runs a server that has no API, as a cluster's node has none.
func (s *Server) LaunchNode(t testing.TB) {
	t.Helper()
	must(t, s.launch())
}

func (s *Server) start() error {
	if err := s.launch(); err != nil {
		return err
	}
	if err := s.awaitHealth(); err != nil {
		return err
	}
	return s.readExports()
}

func (s *Server) launch() error {
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	serve := []string{filepath.Join(cmp.Or(s.Programs, Path("bin")), "hutch"), "serve", "--data-dir", s.DataDir, "--listen", cmp.Or(s.Listen, strings.TrimPrefix(s.URL, "http://"))}
	argv := s.enterNetns(s.cgroup.enter(slices.Concat(serve, s.Args)))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = s.Programs, append(os.Environ(), s.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	// A test that panics or times out runs no clean-up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.process, s.exited = cmd.Process, make(chan struct{})
	go func() {
		s.exitErr = cmd.Wait()
		close(s.exited)
	}()
	if s.Listen == "" {
		return nil
	}
	return poll(patience, func() error {
		address, err := datadir.Dir(s.DataDir).AwaitServer(context.Background())
		s.URL = address.Local
		return err
	})
}

func (s *Server) awaitHealth() error {
	var died error
	err := poll(patience, func() error {
		select {
		case <-s.exited:
			s.process = nil
			died = errors.Join(errors.New("the server exited before it was healthy"), s.exitErr)
			return nil
		default:
		}
		response, err := s.HTTP.Get(s.URL + "/health")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= 300 {
			return fmt.Errorf("/health answers %s", response.Status)
		}
		return nil
	})
	return cmp.Or(died, err)
}

// readExports takes the clients' variables as a user does, through a shell.
func (s *Server) readExports() error {
	script := `exports=$("$0" env --data-dir "$1") && eval "$exports" && env`
	out, err := exec.Command("env", "-i", "sh", "-c", script, Path("bin", "hutch"), s.DataDir).CombinedOutput()
	if err != nil {
		return fmt.Errorf("hutch env: %w: %s", err, out)
	}
	s.exports = nil
	for line := range strings.SplitSeq(string(out), "\n") {
		if strings.HasPrefix(line, "E2B_") {
			s.exports = append(s.exports, line)
		}
		if key, ok := strings.CutPrefix(line, "E2B_API_KEY="); ok {
			s.Key = key
		}
	}
	return nil
}

// Up reports whether the server has been started, and not ended since.
func (s *Server) Up() bool { return s.process != nil || s.lent }

// Pid is the server's process id.
func (s *Server) Pid() int { return s.process.Pid }

// Stop sends SIGTERM and waits for a clean exit.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	must(t, s.end(syscall.SIGTERM))
}

// Interrupt is Stop by Ctrl-C, which a terminal sends to the whole process group.
func (s *Server) Interrupt(t testing.TB) {
	t.Helper()
	must(t, s.end(syscall.SIGINT))
}

// Kill crashes the server with SIGKILL. Its sandboxes go on running.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	if _, crashed := errors.AsType[*exec.ExitError](s.end(syscall.SIGKILL)); !crashed {
		t.Fatal("the server did not die of SIGKILL")
	}
}

func (s *Server) end(signal syscall.Signal) error {
	process := s.process
	s.process = nil
	defer s.HTTP.CloseIdleConnections()
	target := process.Pid
	if signal == syscall.SIGINT {
		target = -target
	}
	if process.Signal(syscall.Signal(0)) != nil || syscall.Kill(target, signal) != nil {
		return fmt.Errorf("the server had already exited: %s", fmt.Sprint(s.waitForExit()))
	}
	timer := time.AfterFunc(patience, func() { _ = process.Signal(syscall.SIGQUIT) })
	defer timer.Stop()
	if err := s.waitForExit(); err != nil {
		return fmt.Errorf("the server's exit: %w", err)
	}
	return nil
}

func (s *Server) waitForExit() error {
	<-s.exited
	return s.exitErr
}

func (s *Server) close() error {
	var err error
	if s.process != nil {
		err = s.end(syscall.SIGTERM)
	}
	return errors.Join(err, s.Leftovers(), s.sweep())
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "log") }

// Log is all that the server has printed, over all its starts.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logPath())
	return string(log)
}

func (s *Server) logTail() string {
	log := s.Log()
	return log[max(0, len(log)-8000):]
}
