package sentry

import (
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"hutch/internal/engine/order"
	"hutch/internal/engine/volumefs"
)

// offerVolumes adds the file system of volumes at the guest's first mount.
func offerVolumes(calls *kernel.SyscallTable) {
	guard(calls, func(t *kernel.Task, _ arch.SyscallArguments) error {
		// This fails only if it is there already.
		_ = t.Kernel().VFS().RegisterFilesystemType(order.VolumeType, &volumefs.Type{}, &vfs.RegisterFilesystemTypeOptions{AllowUserMount: true})
		return nil
	}, "mount")
}
