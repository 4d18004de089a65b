// Command hutch-engine is gVisor's runsc, sentry and helpers in one binary.
// The name it is called by says which of them it is.
package main

import "hutch/internal/engine/gvisor"

func main() {
	gvisor.Main()
}
