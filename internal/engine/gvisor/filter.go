package gvisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
	"gvisor.dev/gvisor/pkg/seccomp"
	"gvisor.dev/gvisor/pkg/sentry/platform/systrap"
	filters "gvisor.dev/gvisor/runsc/boot/filter/config"

	"hutch/internal/engine/order"
	"hutch/internal/engine/volumefs"
)

type filter []bpf.Instruction

func (f filter) install() error { return seccomp.SetFilter(f) }

// systemCallFilter gives the seccomp filter that runsc would install, with locks
// for volumes and a choice of processors. Compiling it takes longer than all the
// rest of a start, so it is kept beside the program.
func systemCallFilter(ownFiles int) (filter, error) {
	options := filters.Options{
		Platform:       (*systrap.Systrap)(nil).SeccompInfo(),
		HostFS:         filters.HostFSReadWrite,
		ProcSelfFD:     uint32(ownFiles),
		ControllerFD:   order.ListenerFD,
		VendorSyscalls: filters.HostVendorSyscalls(),
	}
	// No directory of the host may stay open.
	defer unix.Close(order.BuildFD)
	path := fmt.Sprintf("/proc/self/fd/%d/filter-%.8x", order.BuildFD, sha256.Sum256(fmt.Append(nil, options.ConfigKey(), options.Vars())))
	if kept, ok := readFilter(path); ok {
		return kept, nil
	}
	allowed, denied := filters.Rules(options)
	allowed.Merge(volumefs.HostLocks())
	// The pid namespace keeps this to the guest's own threads.
	allowed.Add(unix.SYS_SCHED_SETAFFINITY, seccomp.MatchAll{})
	compiled, _, err := (&seccomp.Program{
		RuleSets: []seccomp.RuleSet{{Rules: denied}, {Rules: allowed, Action: seccomp.Allow}},
		Options:  filters.SeccompOptions(options),
	}).Build()
	if err != nil {
		return nil, err
	}
	// On a full disk the next start compiles it again.
	_ = keepFilter(path, compiled)
	return compiled, nil
}

// A kept filter follows its checksum, so a half-written or damaged one is never used.
func keepFilter(path string, f filter) error {
	code := bpf.ToBytecode(f)
	sum := sha256.Sum256(code)
	return os.WriteFile(path, append(sum[:], code...), 0o600)
}

func readFilter(path string) (f filter, ok bool) {
	kept, err := os.ReadFile(path)
	if len(kept) < sha256.Size || [sha256.Size]byte(kept) != sha256.Sum256(kept[sha256.Size:]) {
		return nil, false
	}
	f, parseErr := bpf.ParseBytecode(kept[sha256.Size:])
	return f, errors.Join(err, parseErr) == nil
}
