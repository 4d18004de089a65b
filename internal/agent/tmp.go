package agent

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// prepareTmp keeps /tmp on the disk. gVisor covers an empty one with memory,
// which a pause without memory would lose.
func prepareTmp() error {
	if err := unix.Unmount("/tmp", unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return err
	}
	if err := unix.Mkdir("/tmp", 0); err != nil {
		if errors.Is(err, unix.EEXIST) {
			return nil
		}
		return err
	}
	return os.Chmod("/tmp", os.ModeSticky|os.ModePerm)
}
