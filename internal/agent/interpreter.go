package agent

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"hutch/internal/agent/account"
	"hutch/internal/agent/child"
)

const (
	// interpreterMarker, in an image, asks for the code interpreter.
	interpreterMarker  = "etc/hutch/interpreter"
	interpreterProgram = "/.hutch/hutch-interpreter"
	// interpreterPatience bounds the wait on a server that someone has stopped,
	// which must not keep the sandbox from resuming.
	interpreterPatience = 10 * time.Second
)

// An interpreter keeps the code interpreter's server running and tells it of
// each claim. A start command could do neither after a reboot.
type interpreter struct {
	accounts *account.Directory

	mu      sync.Mutex
	pid     int
	link    *os.File // nil while the server is down
	serial  byte
	retryIn time.Duration
}

// newInterpreter is nil for an image that does not ask for one.
func newInterpreter(root string, accounts *account.Directory) *interpreter {
	if _, err := os.Stat(filepath.Join(root, interpreterMarker)); err != nil {
		return nil
	}
	return &interpreter{accounts: accounts}
}

// update returns once the server listens and has the latest claim.
func (i *interpreter) update() {
	if i == nil {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	var err error
	if i.link == nil {
		err = i.start()
	}
	if err == nil {
		err = i.tell()
	}
	if err != nil {
		slog.Warn("the code interpreter does not answer", "error", err)
	}
}

func (i *interpreter) start() error {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(ends[1]) }()
	link := os.NewFile(uintptr(ends[0]), "interpreter")
	pid, exited, err := child.Start(interpreterProgram, []string{interpreterProgram}, &syscall.ProcAttr{
		Dir: "/", Files: []uintptr{uintptr(ends[1]), 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return errors.Join(err, link.Close())
	}
	i.pid, i.link = pid, link
	go func() {
		started := time.Now()
		<-exited
		i.mu.Lock()
		_ = link.Close()
		i.link = nil
		if time.Since(started) > time.Minute {
			i.retryIn = 0
		}
		wait := i.retryIn
		i.retryIn = min(2*wait+50*time.Millisecond, time.Minute)
		i.mu.Unlock()
		time.Sleep(wait)
		i.update()
	}()
	return nil
}

func (i *interpreter) tell() error {
	root, err := i.accounts.Lookup("root")
	if err != nil {
		return err
	}
	variables := i.accounts.Environ(root, nil)
	env := make([]string, 0, len(variables))
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	i.serial++
	_ = i.link.SetDeadline(time.Now().Add(interpreterPatience))
	defer func() { _ = i.link.SetDeadline(time.Time{}) }()
	claim := map[string]any{"serial": i.serial, "sandbox_id": variables["E2B_SANDBOX_ID"], "env": env}
	if err := json.NewEncoder(i.link).Encode(claim); err != nil {
		if errors.Is(err, os.ErrDeadlineExceeded) { // half a claim cannot be taken back
			_ = syscall.Kill(i.pid, syscall.SIGKILL)
		}
		return err
	}
	for answer := []byte{0}; ; {
		if _, err := i.link.Read(answer); err != nil || answer[0] == i.serial {
			return err
		}
	}
}
