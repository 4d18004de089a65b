//go:build soak

package cluster

import (
	"cmp"
	"net/http"
	"os"
	"testing"

	"hutch/test/harness"
)

// TestUpgrade begins with the programs in the directory FROM.
func TestUpgrade(t *testing.T) {
	startSeaweed(t)
	r := startRig(t, rigOptions{
		programs: cmp.Or(os.Getenv("FROM"), harness.Path(".cache", "other-build")), sharingVolumes: 3,
		nodeArgs: []string{"--pool-size=0", "--volume-size-mib=32", "--image-cache=" + smallBase(t)},
	})
	first, second := r.controls[0], r.controls[1]
	upgrade := func(n *member) {
		n.Stop(t)
		n.Programs = ""
		n.LaunchNode(t)
		n.awaitReady(t)
		r.awaitCalm(t)
	}
	var old, mounting, paused, young *harness.Sandbox
	r.only(t, r.nodes[0], func() {
		old, mounting, paused = first.create(t, nil), first.create(t, first.withVolume(t, "shared")), first.create(t, nil)
	})
	mounting.Run(t, "echo before > /data/file")
	first.pause(t, paused).Want(http.StatusNoContent)
	counted := count(t, old)

	upgrade(r.nodes[0])
	// An old node must run the new engine, and save it again.
	r.only(t, r.nodes[0], func() { young = first.create(t, nil) })
	first.Output(t, "hutch", "nodes", "drain", r.nodes[0].name)
	wantMemory(t, young, young.ID)
	first.Output(t, "hutch", "nodes", "undrain", r.nodes[0].name)
	r.awaitCalm(t)
	upgrade(r.nodes[1])
	counted()

	// Nor does an upgrade of control that comes too early lose anything.
	for i, c := range r.controls {
		c.Stop(t)
		wantMemory(t, r.controls[1-i].via(old), old.ID)
		c.Programs = ""
		c.Start(t)
	}
	r.awaitCalm(t)
	r.only(t, r.nodes[2], func() { second.resume(t, paused).Want(http.StatusCreated) })
	upgrade(r.nodes[2])

	for _, box := range []*harness.Sandbox{old, mounting, paused, young} {
		first.pause(t, box).Want(http.StatusNoContent)
		second.resume(t, box).Want(http.StatusCreated)
		wantMemory(t, box, box.ID)
	}
	mounting.Run(t, "grep before /data/file")
}
