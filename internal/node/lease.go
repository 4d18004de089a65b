package node

import (
	"fmt"
	"os"
	"time"
)

func (g *guest) writeLease(lease time.Duration) error {
	if lease == 0 {
		return nil
	}
	return os.WriteFile(g.file(leaseFile), []byte(lease.String()), 0o600)
}

// readLease gives zero for a confirmed run, and in doubt, since a lease can kill.
func (g *guest) readLease() time.Duration {
	text, _ := os.ReadFile(g.file(leaseFile))
	lease, _ := time.ParseDuration(string(text))
	return lease
}

// confirm ends the lease, first on disk, so that no later process finds it.
func (r *run) confirm() error {
	if r.lease.Load() == 0 {
		return nil
	}
	if err := os.RemoveAll(r.guest.file(leaseFile)); err != nil {
		return fmt.Errorf("confirming the run: %w", err)
	}
	r.lease.Store(0)
	return nil
}
