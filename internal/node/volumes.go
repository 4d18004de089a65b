package node

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/nodev1"
	"hutch/internal/volume"
)

// lockReleaseWait bounds the wait for a killed guest to give up its file locks.
const lockReleaseWait = 10 * time.Second

// checkNoneStranded refuses a VolumeDir that would hide the volumes made without one.
func (c *Config) checkNoneStranded() error {
	former := filepath.Join(c.Dir, "volumes")
	entries, _ := os.ReadDir(former)
	if c.VolumeDir == "" || !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".ext4" }) {
		return nil
	}
	formerInfo, _ := os.Stat(former)
	if info, err := os.Stat(c.VolumeDir); err == nil && os.SameFile(info, formerInfo) {
		return nil
	}
	remedy := "stop the server with its sandboxes paused and move the .ext4 files to " + c.VolumeDir
	if c.Bucket != nil {
		// The records name this node as their home, so moving the files would not do.
		remedy = "first copy out their files and delete them through the API, or move the cluster with hutch backup and hutch restore --volume-dir"
	}
	return fmt.Errorf("%s holds volumes, which --volume-dir would put out of reach: start without it; to use it, %s", former, remedy)
}

func (n *Node) openVolumes() (err error) {
	if err := n.config.checkNoneStranded(); err != nil {
		return err
	}
	n.volumes, err = volume.Open(volume.Config{
		Dir:          cmp.Or(n.config.VolumeDir, filepath.Join(n.config.Dir, "volumes")),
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
