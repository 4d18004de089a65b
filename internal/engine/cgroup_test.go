package engine

import (
	"errors"
	"testing"

	"hutch/internal/engine/order"
)

// A container that is given half a core has such a group.
func TestGuestMayAskForMoreCPUsThanTheGroupAboveHas(t *testing.T) {
	tree, err := openCgroupTree(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	above, guest := tree.guests, tree.guests.child("guest")
	defer above.removeIfEmpty()
	defer guest.removeIfEmpty()
	if err := errors.Join(
		writeValue(above.path(above.pick("cpu.cfs_quota_us", "cpu.max")), cpuPeriod/2),
		guest.make(),
		guest.limit(order.Limits{CPUs: 2, MemoryBytes: 1 << 30, Tasks: 100}),
	); err != nil {
		t.Fatal(err)
	}
}
