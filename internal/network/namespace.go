package network

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"

	"github.com/vishvananda/netns"
)

// visit moves the calling goroutine to the network namespace that enter puts
// its thread in, until leave is first called.
func visit(enter func() error) (leave func(), err error) {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	leave = sync.OnceFunc(func() {
		if err := netns.Set(home); err != nil {
			// Going on would put the server's own sockets in the wrong namespace.
			panic(fmt.Sprintf("returning to the host's network namespace: %v", err))
		}
		_ = home.Close()
		runtime.UnlockOSThread()
	})
	if err := enter(); err != nil {
		leave()
		return nil, fmt.Errorf("entering a network namespace: %w", err)
	}
	return leave, nil
}

// inside runs do in a namespace. Sockets that it opens stay there.
func inside(ns netns.NsHandle, do func() error) error {
	leave, err := visit(func() error { return netns.Set(ns) })
	if err != nil {
		return err
	}
	defer leave()
	return do()
}

// newNamespace makes a namespace that lasts as long as something refers to it.
// It overrides the settings that would otherwise be inherited from the host.
func newNamespace(sysctls map[string]string) (netns.NsHandle, error) {
	ns := netns.None()
	leave, err := visit(func() (err error) {
		ns, err = netns.New()
		return err
	})
	if err != nil {
		return ns, err
	}
	defer leave()
	for name, value := range sysctls {
		// A kernel without IPv6 lacks its settings.
		if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return netns.None(), errors.Join(err, ns.Close())
		}
	}
	return ns, nil
}

// namespacePath names an open namespace to other processes.
func namespacePath(ns netns.NsHandle) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(ns))
}
