package node

import (
	"testing"
	"time"

	"hutch/internal/engine"
)

func TestLeaseIsKeptOnDiskUntilConfirmed(t *testing.T) {
	r := &run{guest: &guest{Guest: &engine.Guest{Dir: t.TempDir()}}}
	r.lease.Store(int64(time.Minute))
	if err := r.guest.writeLease(time.Minute); err != nil || r.guest.readLease() != time.Minute {
		t.Fatalf("unconfirmed: read %v, %v", r.guest.readLease(), err)
	}
	for range 2 {
		if err := r.confirm(); err != nil || r.guest.readLease() != 0 || r.status().GetUnconfirmed() {
			t.Fatalf("confirmed: read %v, %v, %v", r.guest.readLease(), r.status(), err)
		}
	}
}
