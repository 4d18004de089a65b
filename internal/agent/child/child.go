// Package child starts the agent's children and reaps every process that ends
// up as one. Nothing else in the agent may wait for a process, os/exec
// included: the reaper would take the status first.
package child

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

const lastSignal = 64

var (
	// mu is held from a fork until its pid is in waiting, and while reaping.
	mu      sync.Mutex
	waiting = map[int]chan<- syscall.WaitStatus{}

	startReaper = sync.OnceFunc(func() {
		exits := make(chan os.Signal, 1)
		signal.Notify(exits, syscall.SIGCHLD)
		go func() {
			for range exits {
				reap()
			}
		}()
	})
)

// BecomeInit makes this process reap orphans and survive every signal that can
// be caught; the kernel keeps the others from init. They are caught rather than
// ignored because children would inherit that.
func BecomeInit() {
	var signals []os.Signal
	for number := syscall.Signal(1); number <= lastSignal; number++ {
		if number != syscall.SIGURG && number != syscall.SIGCHLD {
			signals = append(signals, number)
		}
	}
	signal.Notify(make(chan os.Signal, 1), signals...)
	startReaper()
}

// Start runs a program. The channel gives its status once, and need not be read.
func Start(path string, argv []string, attr *syscall.ProcAttr) (int, <-chan syscall.WaitStatus, error) {
	startReaper()
	mu.Lock()
	defer mu.Unlock()
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return 0, nil, err
	}
	exited := make(chan syscall.WaitStatus, 1)
	waiting[pid] = exited
	return pid, exited, nil
}

func reap() {
	mu.Lock()
	defer mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		if exited, ok := waiting[pid]; ok {
			exited <- status
			delete(waiting, pid)
		}
	}
}
