package files

import (
	"errors"
	"io/fs"
	"runtime"

	"golang.org/x/sys/unix"

	"hutch/internal/agent/account"
	"hutch/internal/agent/batch"
)

// An actor does one goroutine's file operations with an account's rights.
type actor struct {
	*account.Account
	canSudo func(*account.Account) bool
	// acting is whether the goroutine is locked to a thread that has the account's ids.
	acting bool
	// asked is whether sudo was tried, and elevated whether it worked.
	asked, elevated bool
}

func (s *service) actAs(who *account.Account) *actor {
	return &actor{Account: who, canSudo: s.canSudo}
}

// do runs op as the account. If that is refused and the account could have used
// sudo, it runs op again with root's powers, but still under the account's ids, so
// that what it makes is the account's.
func (a *actor) do(op func() error) error {
	if a.UID == 0 && a.GID == 0 {
		return op()
	}
	if err := a.act(); err != nil {
		return err
	}
	err := op()
	if !errors.Is(err, fs.ErrPermission) || a.asked {
		return err
	}
	// This thread has no right to start a process as anyone, so another does.
	answer := make(chan bool)
	go func() { answer <- a.canSudo(a.Account) }()
	if a.asked, a.elevated = true, <-answer; !a.elevated {
		return err
	}
	if err := raiseCapabilities(); err != nil {
		return err
	}
	return op()
}

func (a *actor) act() error {
	if a.acting {
		return nil
	}
	runtime.LockOSThread()
	a.acting = true
	// The real ids change too: with the file system's alone, the thread could
	// still look into root's processes through /proc. The saved ones are the way back.
	var calls batch.Batch
	calls.SetGroups(a.Groups)
	calls.SetGID(a.GID)
	calls.SetUID(a.UID)
	calls.Run()
	err := calls.Err()
	if err == nil && a.elevated {
		err = raiseCapabilities()
	}
	if err != nil {
		a.rest()
	}
	return err
}

// rest gives the thread back, until the next operation. A goroutine that is locked
// to its thread is slow to wake, so an actor also rests before a long transfer.
func (a *actor) rest() {
	if !a.acting {
		return
	}
	var calls batch.Batch
	calls.SetUID(0)
	calls.SetGID(0)
	calls.SetGroups(nil)
	calls.Run()
	if err := calls.Err(); err != nil {
		panic(err) // leaves the thread locked, so that it ends with the goroutine
	}
	a.acting = false
	runtime.UnlockOSThread()
}

func raiseCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Effective, sets[1].Effective = sets[0].Permitted, sets[1].Permitted
	return unix.Capset(&header, &sets[0])
}
