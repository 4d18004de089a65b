package gvisor

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/bpf"
	"gvisor.dev/gvisor/pkg/seccomp"
)

// leaveCPUIDAlone keeps gVisor from trapping the CPUID instruction, which it needs
// only to hide features. On a virtual machine the trap makes every switch between
// a guest and its kernel several times as slow.
func leaveCPUIDAlone() error {
	const number, firstArgument = 0, 16 // Offsets in struct seccomp_data.
	return seccomp.SetFilter([]bpf.Instruction{
		bpf.Stmt(bpf.Ld|bpf.Abs|bpf.W, number),
		bpf.Jump(bpf.Jmp|bpf.Jeq|bpf.K, unix.SYS_ARCH_PRCTL, 0, 3),
		bpf.Stmt(bpf.Ld|bpf.Abs|bpf.W, firstArgument),
		bpf.Jump(bpf.Jmp|bpf.Jeq|bpf.K, linux.ARCH_SET_CPUID, 0, 1),
		bpf.Stmt(bpf.Ret|bpf.K, unix.SECCOMP_RET_ERRNO|uint32(unix.ENODEV)),
		bpf.Stmt(bpf.Ret|bpf.K, unix.SECCOMP_RET_ALLOW),
	})
}
