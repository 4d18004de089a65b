package files

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/agent/account"
	"hutch/internal/agent/child"
)

const sudoPatience = 20 * time.Second

// shareAnswers lets the requests that wait together take one answer. None gets an
// answer that was sought before it asked, because the rules can change at any time.
func shareAnswers(ask func(*account.Account) bool) func(*account.Account) bool {
	var mu sync.Mutex
	// next has the question that each identity's requests wait for, until it is put.
	next := map[string]func() bool{}
	var turn sync.Mutex
	return func(who *account.Account) bool {
		identity := fmt.Sprint(who.Credential())
		mu.Lock()
		answer, ok := next[identity]
		if !ok {
			answer = sync.OnceValue(func() bool {
				turn.Lock()
				defer turn.Unlock()
				mu.Lock()
				delete(next, identity)
				mu.Unlock()
				return ask(who)
			})
			next[identity] = answer
		}
		mu.Unlock()
		return answer()
	}
}

// canSudo asks sudo itself for a root shell, which a rule for some one command
// does not grant.
func canSudo(who *account.Account) bool {
	const sudo = "/usr/bin/sudo"
	// Only a program that root has trusted can vouch for anyone.
	var stat unix.Stat_t
	if unix.Stat(sudo, &stat) != nil || stat.Uid != 0 || stat.Mode&unix.S_ISUID == 0 {
		return false
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer null.Close()
	pid, exited, err := child.Start(sudo, []string{"sudo", "-n", "-k", "-u", "root", "/bin/sh", "-c", ":"}, &syscall.ProcAttr{
		Dir:   "/",
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd()},
		Sys:   &syscall.SysProcAttr{Credential: who.Credential(), Setsid: true},
	})
	if err != nil {
		return false
	}
	select {
	case status := <-exited:
		return status.Exited() && status.ExitStatus() == 0
	case <-time.After(sudoPatience):
		_ = unix.Kill(-pid, unix.SIGKILL)
		return false
	}
}
