package node

import (
	"context"
	"maps"
	"slices"

	"connectrpc.com/connect"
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
		MemoryFree:  max(0, n.engine.FreeMemory()-n.promised()-n.config.MemoryReserve),
		MemoryTotal: max(0, int64(host.Totalram)*int64(host.Unit)-n.config.MemoryReserve),
		DiskFree:    max(0, disk-n.config.DiskReserve),
		InUse:       n.inUse(),
		Cached:      n.blobs.Cached(mostCached),
		CpuLevels:   n.cpuLevels.Names,
		VolumeStore: n.volumeStore,
		Leaving:     n.leaving.Load(),
	}, nil
}

func (p *pins) keys() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.count))
}

func (p *pins) has(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count[key] > 0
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

// inTurn refuses a call that a newer one has overtaken. Otherwise it runs do, unless
// that is nil, before any newer call gets past.
func (r *run) inTurn(call *nodev1.Run, do func() error) error {
	r.fence.Lock()
	defer r.fence.Unlock()
	if call.GetVersion() < r.version {
		return failure(connect.CodeAborted, "a later call for sandbox %s came first", r.id)
	}
	if r.version = call.GetVersion(); do == nil {
		return nil
	}
	return do()
}
