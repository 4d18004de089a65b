package control_test

import (
	"slices"
	"testing"
	"time"

	"hutch/internal/sandbox"
)

func (s *site) runCounts() (counts [3]int) {
	s.with(func() { counts = [3]int{len(s.nodes["n1"].runs), len(s.nodes["n2"].runs), len(s.nodes["n3"].runs)} })
	return counts
}

// set changes nodes, and lets the instances hear of it.
func (s *site) set(edit func(*simNode), ids ...string) {
	s.with(func() {
		for _, id := range ids {
			edit(s.nodes[id])
		}
	})
	pass(aWhile)
}

var allNodes = []string{"n1", "n2", "n3"}

func othersThan(node string) []string {
	return slices.DeleteFunc(slices.Clone(allNodes), func(id string) bool { return id == node })
}

func TestPlacementByRoomAndCache(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		s.set(func(n *simNode) { n.slots = 10 }, allNodes...)
		for range 6 {
			a.create()
		}
		wantEqual(t, s.runCounts(), [3]int{2, 2, 2})

		// The node with the image is preferred until it is clearly the fullest.
		s.set(func(n *simNode) { n.cached = []string{image} }, "n2")
		for range 4 {
			b.create()
		}
		wantEqual(t, s.runCounts(), [3]int{3, 5, 2})

		// A node that turns out to be full is passed over, and the last refusal is reported.
		s.with(func() { s.nodes["n3"].slots, s.nodes["n2"].slots, s.nodes["n1"].slots = 0, 0, 4 })
		b.create()
		wantEqual(t, s.runCounts(), [3]int{4, 5, 2})
		_, err := a.Create(a.ctx, team, "base", sandbox.Settings{})
		wantError(t, err, sandbox.ErrUnavailable, "too little memory")
		s.wantNoLeak(a)
	})
}

func TestResumePrefersItsNodeAndNeedsItsCPU(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		home := a.get(id).NodeID
		others := othersThan(home)
		a.pause(id)
		must(t, b.connect(id))
		wantEqual(t, a.get(id).NodeID, home)
		_, err := a.Snapshot(a.ctx, team, id, "", true)
		must(t, err)
		a.pause(id)

		s.set(func(n *simNode) { n.cpuLevels = []string{"v2"} }, others...)
		s.cut(home)
		wantError(t, b.connect(id), sandbox.ErrUnavailable, "v3")
		pass(aWhile)
		_, err = b.Create(b.ctx, team, b.snapshots()[0].ID(), sandbox.Settings{})
		wantError(t, err, sandbox.ErrUnavailable, "v3")

		s.set(func(n *simNode) { n.cpuLevels = []string{"v4", "v3"} }, others[1])
		must(t, b.connect(id))
		wantEqual(t, a.get(id).NodeID, others[1])
		a.wantWhole(id, 1)
		s.heal()
		pass(aWhile)
		a.wantLog(id, "started", "paused", "resumed", "paused", "resumed")
		s.wantNoLeak(a)
		s.with(func() { wantEqual(t, len(s.nodes[home].logs), 0) })
	})
}

func (in *instance) createMounting(volume string) string {
	in.t.Helper()
	return in.create(func(s *sandbox.Settings) { s.Mounts = []sandbox.Mount{{Name: volume, Path: "/v"}} })
}

func (in *instance) wantTogether(volume *sandbox.Volume, ids ...string) (node string) {
	in.t.Helper()
	content, err := in.VolumeNode(in.ctx, volume.ID)
	must(in.t, err)
	for _, id := range ids {
		in.wantWhole(id, 1)
		wantEqual(in.t, in.get(id).NodeID, content.(simVolumes).node)
	}
	return content.(simVolumes).node
}

func TestSandboxesStayWithAVolumeOnOneNode(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		volume, err := a.CreateVolume(a.ctx, team, "v")
		must(t, err)
		first, second := a.createMounting("v"), b.createMounting("v")
		forks, err := b.Fork(b.ctx, team, first, 2, time.Hour)
		must(t, err)
		must(t, a.SetDraining(a.ctx, volume.Home, true))
		pass(time.Minute)
		wantEqual(t, b.wantTogether(volume, first, second, forks[0].Sandbox.ID, forks[1].Sandbox.ID), volume.Home)
		wantEqual(t, a.get(first).Run, 1)
		must(t, a.SetDraining(a.ctx, volume.Home, false))

		// Over a restart of the node they are saved, and requests wait.
		s.set(func(n *simNode) { n.leaving = true }, volume.Home)
		wantEqual(t, s.runCounts(), [3]int{})
		a.wantState(first, sandbox.StateRunning)
		written := make(chan error)
		go func() { written <- b.write(first, 2) }()
		pass(aWhile)
		s.set(func(n *simNode) { n.leaving = false }, volume.Home)
		must(t, <-written)
		a.wantWhole(first, 1, 2)
		s.wantNoLeak(a)
	})
}

func TestSandboxesThatShareAVolumeMoveTogether(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		s.set(func(n *simNode) { n.volumeStore = "shared" }, allNodes...)
		volume, err := a.CreateVolume(a.ctx, team, "v")
		must(t, err)
		ids := []string{a.createMounting("v"), b.createMounting("v"), b.createMounting("v")}
		first := a.wantTogether(volume, ids...)
		must(t, a.SetDraining(a.ctx, first, true))
		pass(aWhile)
		second := b.wantTogether(volume, ids...)
		if second == first {
			t.Fatal("they did not move")
		}
		s.wantNoLeak(a)

		s.cut(second)
		pass(aWhile)
		if a.wantTogether(volume) == second {
			t.Fatal("the volume stays on a silent node")
		}
		s.heal()
		third := a.wantTogether(volume)
		s.set(func(n *simNode) { n.volumeStore = "another" }, third)
		pass(aWhile)
		if a.wantTogether(volume) == third {
			t.Fatal("the volume stays on a node that no longer has its storage")
		}
	})
}
