package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hutch/internal/engine/order"
	"hutch/internal/gen/guestv1"
)

type mount struct{ volumeID, path string }

// mounts are the volumes that the agent has mounted, outer ones first.
type mounts []mount

// match makes the mounts those of a claim. A guest that comes from a snapshot
// has the mounts of another sandbox.
func (have *mounts) match(claimed []*guestv1.Mount) error {
	var want mounts
	for _, m := range claimed {
		want = append(want, mount{m.GetVolumeId(), m.GetPath()})
	}
	slices.SortFunc(want, func(a, b mount) int { return strings.Compare(a.path, b.path) })

	kept := 0
	for kept < min(len(*have), len(want)) && (*have)[kept] == want[kept] {
		// The first use after a restore takes the guest's file locks again.
		_ = unix.Statfs(want[kept].path, new(unix.Statfs_t))
		kept++
	}
	for _, m := range slices.Backward((*have)[kept:]) {
		_ = unix.Unmount(m.path, unix.MNT_DETACH) // Root may have done so already.
	}
	*have = (*have)[:kept]
	var errs []error
	for _, m := range want[kept:] {
		if err := m.make(); err != nil {
			errs = append(errs, fmt.Errorf("no volume can be mounted at %s: %w", m.path, err))
		} else {
			*have = append(*have, m)
		}
	}
	return errors.Join(errs...)
}

func (m mount) make() error {
	if err := os.MkdirAll(m.path, 0o755); err != nil {
		return err
	}
	// A volume must not carry privileges from one sandbox to the next.
	return unix.Mount(m.volumeID, m.path, order.VolumeType, unix.MS_NOSUID|unix.MS_NODEV, "")
}
