// Command hutch-engine is the engine of another release, for tests of upgrades.
// Its guests can tell, because it reports another version of Linux.
package main

import (
	"gvisor.dev/gvisor/pkg/sentry/kernel/version"

	"hutch/internal/engine/gvisor"
)

func main() {
	version.UseRDMARelease()
	gvisor.Main()
}
