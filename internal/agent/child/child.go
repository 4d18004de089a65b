// Package child starts the agent's children and reaps every process that ends
// up as one. Nothing else in the agent may wait for a process, os/exec
// included: the reaper would take the status first.
package child

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"unsafe"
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

// BecomeInit makes this process reap orphans and survive signals. The kernel keeps
// from init every signal that it has no handler for, so Go's handlers are taken
// away. That also spares each child a system call to undo each of them.
func BecomeInit() {
	// Go needs these for faults of its own, and would die of one that is sent.
	faults := []os.Signal{syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP}
	signal.Notify(make(chan os.Signal, 1), faults...)
	const allThreads = syscall.Signal(33)
	needed := append([]os.Signal{syscall.SIGURG, syscall.SIGCHLD, allThreads}, faults...)
	for number := syscall.Signal(1); number <= lastSignal; number++ {
		if !slices.Contains(needed, os.Signal(number)) {
			signal.Ignore(number)
			// Children would inherit the ignoring. All zeros is the default action.
			var action [4]uint64
			_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&action)), 0, lastSignal/8, 0, 0)
		}
	}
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
