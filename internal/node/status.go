package node

import (
	"context"

	"golang.org/x/sys/unix"

	"hutch/internal/gen/nodev1"
)

// Status implements nodev1.NodeServiceClient.
func (n *Node) Status(context.Context, *nodev1.StatusRequest) (*nodev1.StatusResponse, error) {
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return nil, coded(err)
	}
	disk, _ := n.engine.FreeDisk() // A disk that cannot say has no room.
	return &nodev1.StatusResponse{
		MemoryFree:  max(0, n.engine.FreeMemory()-n.memory.total()-n.config.MemoryReserve),
		MemoryTotal: max(0, int64(host.Totalram)*int64(host.Unit)-n.config.MemoryReserve),
		DiskFree:    max(0, disk-n.disk.total()-n.config.DiskReserve),
		InUse:       n.inUse(),
		Cached:      n.blobs.Cached(mostCached),
		CpuLevels:   n.cpuLevels.Names,
		VolumeStore: n.volumeStore,
		Leaving:     n.leaving.Load(),
		Ticket:      n.ticket(),
	}, nil
}

// Find implements nodev1.NodeServiceClient.
func (n *Node) Find(_ context.Context, req *nodev1.FindRequest) (*nodev1.FindResponse, error) {
	r, err := n.find(req.GetRun())
	if err != nil {
		return nil, err
	}
	return &nodev1.FindResponse{Status: r.status()}, nil
}

func (r *run) status() *nodev1.RunStatus {
	return &nodev1.RunStatus{
		Run:         &nodev1.Run{SandboxId: r.id, Number: r.number},
		Frozen:      r.frozen.Load(),
		WantsPause:  r.wantsPause.Load(),
		NeedsPolicy: r.needsPolicy.Load(),
	}
}

// announce wakes the callers of List.
func (n *Node) announce() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.version++
	close(n.changed)
	n.changed = make(chan struct{})
}

// List implements nodev1.NodeServiceClient. It includes runs that are still starting.
func (n *Node) List(ctx context.Context, req *nodev1.ListRequest) (*nodev1.ListResponse, error) {
	n.mu.Lock()
	current, changed := n.version == req.GetAfterVersion(), n.changed
	n.mu.Unlock()
	if current {
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, coded(ctx.Err())
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	list := &nodev1.ListResponse{Version: n.version}
	for _, r := range n.runs {
		list.Runs = append(list.Runs, r.status())
	}
	return list, nil
}
