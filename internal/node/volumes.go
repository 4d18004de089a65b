package node

import (
	"context"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

// openVolumes runs before any guest is started or adopted.
func (n *Node) openVolumes() error { return nil }

// closeVolumes runs last. With inUse, guests stay up for the next process.
func (n *Node) closeVolumes(bool) error { return nil }

// attachVolumes puts volumes into the guest's shared directory on the host.
func (n *Node) attachVolumes(_ *guest, volumes []*nodev1.VolumeMount) error {
	if len(volumes) > 0 {
		return failure(connect.CodeUnimplemented, "volumeMounts is not supported yet")
	}
	return nil
}

// mountVolumes has the agent of a claimed guest put its volumes in their places.
func (n *Node) mountVolumes(context.Context, *guest, []*nodev1.VolumeMount) error { return nil }

// detachVolumes empties the shared directory of a guest that has been killed.
func (n *Node) detachVolumes(*guest) error { return nil }
