// Package gvisor is the inside of hutch-engine: it carries out the server's
// orders with gVisor's own packages. Only that command imports it.
package gvisor

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/runsc/cli/maincli"
	"gvisor.dev/gvisor/runsc/cli/sentrycli"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"

	"hutch/internal/engine/sentry"
)

// Main runs the program that os.Args names. Anything else is plain runsc.
func Main() {
	switch name := filepath.Base(os.Args[0]); {
	case name == "runsc-sandbox":
		// runsc hands the sentry's executable to a prewarmer, which this process is too.
		exitOn(unix.Close(3))
		exitOn(sentry.Prepare())
		sentrycli.Main(&gvisorbinaries.GvisorSentry)
	case name == gvisorbinaries.ProcUmounter.Name:
		exitOn(unmountWhenTold(os.Args[1]))
	case len(os.Args) == 2 && verbs[os.Args[1]] != nil:
		os.Exit(obey(verbs[os.Args[1]]))
	default:
		maincli.Main()
	}
}

// unmountWhenTold keeps the right to unmount for a parent that has given it up.
func unmountWhenTold(dir string) error {
	if _, err := os.NewFile(3, "signal").Read(make([]byte, 1)); err != nil {
		return err
	}
	return unix.Unmount(dir, unix.MNT_DETACH)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
