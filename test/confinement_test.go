package test

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hutch/test/harness"
)

// TestGuestKernelIsConfined looks from the host at what a guest would have if it took over its kernel.
func TestGuestKernelIsConfined(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	pauseBox(t, box).Want(204)
	s.API(t, "POST", "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600, "memory": false}).Want(201)
	s.Create(t, nil).Run(t, "true")
	var guests []int
	harness.Eventually(t, func() error {
		if guests = s.Guests(); len(guests) != 2 {
			return fmt.Errorf("want one booted guest and one restored, have %v", guests)
		}
		return nil
	})

	for _, pid := range guests {
		proc := os.DirFS(fmt.Sprintf("/proc/%d", pid))
		threads, err := fs.Glob(proc, "task/*/status")
		noError(t, err)
		for _, thread := range threads {
			status, err := fs.ReadFile(proc, thread)
			noError(t, err)
			// CHOWN, DAC_OVERRIDE, FOWNER, FSETID and SYS_PTRACE.
			for _, line := range []string{"Seccomp:\t2\n", "NoNewPrivs:\t1\n", "CapPrm:\t000000000008001b\n"} {
				wantWithin(t, string(status), line)
			}
		}
		for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
			own, _ := fs.ReadLink(proc, "ns/"+kind)
			if servers, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", s.Pid(), kind)); err != nil || own == "" || own == servers {
				t.Errorf("the guest's %s namespace is %q, and the server's %q: %v", kind, own, servers, err)
			}
		}

		var reachable []string
		noError(t, fs.WalkDir(os.DirFS(fmt.Sprintf("/proc/%d/root/", pid)), ".", func(path string, _ fs.DirEntry, err error) error {
			reachable = append(reachable, path)
			return err
		}))
		if want := []string{".", "proc", "proc/self", "proc/self/maps", "shared"}; !slices.Equal(reachable, want) {
			t.Errorf("the root holds %q, want %q", reachable, want)
		}
		descriptors, err := fs.Glob(proc, "fd/*")
		noError(t, err)
		var shared []error
		for _, fd := range descriptors {
			// The filter lets it open its files again, for writing too, and change their modes.
			link := fmt.Sprintf("/proc/%d/%s", pid, fd)
			target, _ := os.Readlink(link)
			if strings.Contains(target, "/images/") || strings.Contains(target, "/runtimes/") || target == os.DevNull {
				shared = append(shared, unix.Access(link, unix.W_OK))
			}
			// A directory of the host would lead to all the others.
			if _, err := fs.Stat(proc, fd); err == nil {
				if _, err := os.Stat(fmt.Sprintf("/proc/%d/%s/%setc/passwd", pid, fd, strings.Repeat("../", 20))); err == nil {
					t.Errorf("%s leads to the host's files", fd)
				}
			}
		}
		if !slices.Equal(shared, []error{unix.EROFS, unix.EROFS}) {
			t.Errorf("the image and the programs are all that others use too, and must be read-only: %v", shared)
		}
	}
}
