package engine

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"hutch/internal/engine/order"
)

// HostLevel asks for all the instructions of this machine's processor.
const HostLevel = "host"

// A CPU level names the instructions that a guest may use, and so the machines on
// which its memory can be restored. Saved states hold these names, and the hash in
// a host's own level covers extensions, so none of these lists ever changes.
var (
	levelV2 = strings.Fields("fpu tsc cx8 cmov clflush mmx fxsr sse sse2 syscall nx lm rdtscp pni ssse3 cx16 sse4_1 sse4_2 popcnt lahf_lm")
	// Without xsavec, glibc would overrun its stack on a processor with more registers.
	levelV3     = slices.Concat(levelV2, strings.Fields("xsave xsaveopt xsavec avx avx2 bmi1 bmi2 f16c fma abm movbe aes pclmulqdq rdrand rdseed adx"))
	namedLevels = map[string][]string{"x86-64-v2": levelV2, "x86-64-v3": levelV3}
	// extensions leaves out the flags that come and go with microcode and kernels.
	extensions = slices.Concat(levelV3, strings.Fields(`
		sha_ni gfni vaes vpclmulqdq sse4a fma4 xop tbm clwb rdpid movdiri movdir64b serialize xgetbv1 avx_vnni
		avx512f avx512dq avx512cd avx512bw avx512vl avx512vbmi avx512_vbmi2 avx512_vnni avx512_bitalg
		avx512_vpopcntdq avx512_vp2intersect avx512_bf16 avx512_fp16`))
)

// CPULevels is the levels that one machine can run.
type CPULevels struct {
	// Names begins with the level of new guests.
	Names []string
	cpus  map[string]order.CPU
}

// FindCPULevels looks at this machine. New guests get the level named first.
func FindCPULevels(first string) (CPULevels, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return CPULevels{}, err
	}
	cpus, err := proc.CPUInfo()
	if err != nil {
		return CPULevels{}, err
	}
	return levelsOf(runtime.GOARCH, cpus[0].VendorID, cpus[0].Flags, first)
}

func levelsOf(arch, vendor string, flags []string, first string) (CPULevels, error) {
	own, features := order.CPU{}, flags
	if arch == "amd64" {
		features = slices.DeleteFunc(slices.Clone(extensions), func(f string) bool { return !slices.Contains(flags, f) })
		own.Features = withImplied(features)
	}
	// Vendors lay out the same registers differently.
	host := fmt.Sprintf("%s-%.4x", arch, sha256.Sum256(fmt.Append(nil, vendor, features)))
	levels := CPULevels{Names: []string{host}, cpus: map[string]order.CPU{host: own}}
	for name, wanted := range namedLevels {
		hide := len(features) > len(wanted)
		// Only a processor that can trap CPUID can keep its other features from programs.
		if !slices.ContainsFunc(wanted, func(f string) bool { return !slices.Contains(flags, f) }) && (!hide || slices.Contains(flags, "cpuid_fault")) {
			levels.Names, levels.cpus[name] = append(levels.Names, name), order.CPU{Features: withImplied(wanted), Hide: hide}
		}
	}
	slices.Sort(levels.Names[1:])
	if first != HostLevel {
		i := slices.Index(levels.Names, first)
		if i < 1 {
			return levels, fmt.Errorf("this processor cannot run the CPU level %q, only: %s", first, strings.Join(append([]string{HostLevel}, levels.Names[1:]...), ", "))
		}
		levels.Names[0], levels.Names[i] = first, host
	}
	return levels, nil
}

// withImplied adds what Linux does not list.
func withImplied(features []string) []string {
	if slices.Contains(features, "xsave") {
		return append(slices.Clone(features), "osxsave")
	}
	return features
}

// CPU gives what a guest of a level is shown: everything, if the level is not one of these.
func (l CPULevels) CPU(level string) order.CPU { return l.cpus[level] }
