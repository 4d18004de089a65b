//go:build bench

// Command runsc is the pinned gVisor with nothing of Hutch's, for the benchmark's
// baseline. It also stands in for the helpers that upstream writes in C, when it
// is linked under their names.
package main

import (
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/runsc/cli/maincli"
	"gvisor.dev/gvisor/runsc/cli/sentrycli"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"
)

func main() {
	switch filepath.Base(os.Args[0]) {
	case "runsc-sandbox":
		// runsc hands the sentry's executable to a prewarmer, which this process is too.
		check(unix.Close(3))
		sentrycli.Main(&gvisorbinaries.GvisorSentry)
	case gvisorbinaries.ProcUmounter.Name:
		_, err := os.NewFile(3, "signal").Read(make([]byte, 1))
		check(err)
		check(unix.Unmount(os.Args[1], unix.MNT_DETACH))
	default:
		maincli.Main()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
