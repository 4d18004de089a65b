package gvisor

import (
	"fmt"
	"runtime"
	"slices"

	"gvisor.dev/gvisor/pkg/seccomp"
	"gvisor.dev/gvisor/pkg/sentry/platform/systrap"
)

// checkArchitecture catches a build without tools/gvisor-arm64, whose stubs would
// die at their first system call with no word of why.
func checkArchitecture() error {
	if filter, _ := systrap.GetPrecompiled("systrap_stub_process"); !slices.Contains(filter.Bytecode32, seccomp.LINUX_AUDIT_ARCH) {
		return fmt.Errorf("hutch-engine has no seccomp filters for %s: build it with make, not with go build", runtime.GOARCH)
	}
	return nil
}
