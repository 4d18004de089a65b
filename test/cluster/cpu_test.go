package cluster

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"hutch/internal/engine"
	"hutch/test/harness"
)

// lowestCPULevel is the host's own only if its processor cannot hide features.
func lowestCPULevel(t *testing.T) string {
	levels, err := engine.FindCPULevels(engine.HostLevel)
	must(t, err)
	if slices.Contains(levels.Names, "x86-64-v2") {
		return "x86-64-v2"
	}
	return engine.HostLevel
}

// checkCPULevel wants a sandbox of a node with the lowest level to keep that on
// another.
func (r *rig) checkCPULevel(t *testing.T, lowest *member) {
	c := r.controls[0]
	// The loader asks the processor itself.
	const script = "grep -m1 ^flags /proc/cpuinfo; ld.so --help | grep x86-64-v; trap 'echo signals work' USR1; kill -USR1 $$"
	var box *harness.Sandbox
	r.only(t, lowest, func() { box = c.create(t, nil) })
	before := box.Run(t, script)
	if lowestCPULevel(t) != engine.HostLevel && (strings.Contains(before, "avx") || strings.Contains(before, "v3 (supported") || !strings.Contains(before, "v2 (supported")) {
		t.Errorf("at the level x86-64-v2 a sandbox sees %s", before)
	}
	c.Output(t, "hutch", "nodes", "drain", lowest.name)
	if after := box.Run(t, script); after != before || r.host(t, box) == lowest {
		t.Errorf("after its move it sees %s, and before it saw %s", after, before)
	}
	wantMemory(t, box, box.ID)
	c.pause(t, box).Want(http.StatusNoContent)
}
