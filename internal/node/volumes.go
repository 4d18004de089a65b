package node

import (
	"path/filepath"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/nodev1"
	"hutch/internal/volume"
)

// lockReleaseWait bounds the wait for a killed guest to give up its file locks.
const lockReleaseWait = 10 * time.Second

func (n *Node) openVolumes() (err error) {
	if n.volumeStore, err = n.config.adoptVolumeDir(); err != nil {
		return err
	}
	n.volumes, err = volume.Open(volume.Config{
		Dir:          n.config.volumesAt(n.config.VolumeDir),
		MountDir:     filepath.Join(n.config.Dir, "shelves"),
		SizeBytes:    n.config.VolumeBytes,
		ReserveBytes: n.config.DiskReserve,
	})
	return err
}

// Volumes gives the node's side of spec/volume.proto.
func (n *Node) Volumes() nodev1.VolumeServiceClient { return n.volumes }

// attachVolumes puts volumes where the guest's kernel can reach them.
func (n *Node) attachVolumes(g *guest, mounts []*nodev1.VolumeMount) error {
	for _, m := range mounts {
		if err := n.volumes.Attach(g.ID, m.GetVolumeId()); err != nil {
			return err
		}
	}
	return nil
}

func guestMounts(mounts []*nodev1.VolumeMount) (wanted []*guestv1.Mount) {
	for _, m := range mounts {
		wanted = append(wanted, &guestv1.Mount{VolumeId: m.GetVolumeId(), Path: m.GetPath()})
	}
	return wanted
}

// checkMounted fails a new sandbox that lacks a volume. One that has run before
// may have put something in the way, and must still come back.
func (n *Node) checkMounted(r *run, claimed *guestv1.ClaimResponse) error {
	switch problem := claimed.GetMountError(); {
	case problem == "":
	case r.number == 1:
		return failure(connect.CodeInvalidArgument, "%s", problem)
	default:
		n.journal.add(r.id, "error", "A volume is missing: "+problem)
	}
	return nil
}

// awaitLockRelease waits for a killed guest, whose next run takes its locks again.
func (g *guest) awaitLockRelease() {
	select {
	case <-g.Done():
	case <-time.After(lockReleaseWait):
	}
}
