package node

import (
	"context"
	"encoding/binary"
	"log/slog"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/gen/nodev1"
)

const (
	sampleInterval = 5 * time.Second
	// keptSamples is an hour of running.
	keptSamples   = 720
	samplesSuffix = ".samples"
)

// sample is stored as it is, in little-endian order, so its layout is fixed.
type sample struct {
	UnixMilli                    int64
	MemoryUsed, Cache, DiskUsed  int64
	CPUPercent                   float32
	CPUs, MemoryTotal, DiskTotal int32 // The totals are in MiB.
}

// reading is the processor time that a run had used at a moment.
type reading struct {
	at  time.Time
	cpu time.Duration
}

// sampleUsage measures each run within two seconds of its start, and then at an interval.
func (n *Node) sampleUsage() {
	n.every(time.Second, func() {
		for _, r := range n.allRuns() {
			last := r.lastSample
			if !r.up() || r.sampled && time.Since(last.at) < sampleInterval-time.Second/2 {
				continue
			}
			usage, base, now := r.guest.Usage(), r.guest.base, time.Now()
			r.lastSample = reading{now, usage.CPU}
			if last.at.IsZero() {
				continue
			}
			r.sampled = true
			share := float32(usage.CPU-last.cpu) / float32(now.Sub(last.at)) / float32(base.CPUs)
			n.journal.addSample(r, sample{
				UnixMilli:  now.UnixMilli(),
				MemoryUsed: usage.MemoryBytes, Cache: usage.CacheBytes, DiskUsed: usage.DiskBytes,
				CPUPercent: 100 * min(max(share, 0), 1),
				CPUs:       base.CPUs, MemoryTotal: base.MemoryMiB, DiskTotal: base.DiskMiB,
			})
		}
	})
}

func (j *journal) addSample(r *run, s sample) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// Checked under the lock, so that no sample comes after the run's are saved.
	if r.ended.Err() == nil {
		samples := j.history(r.id)
		j.samples[r.id] = append(samples[max(0, len(samples)+1-keptSamples):], s)
	}
}

// history gives a sandbox's samples. The caller holds mu.
func (j *journal) history(id string) []sample {
	if samples, ok := j.samples[id]; ok {
		return samples
	}
	// Samples that cannot be read are only history that is lost.
	stored, _ := os.ReadFile(j.path(id, samplesSuffix))
	samples := make([]sample, len(stored)/binary.Size(sample{}))
	_, _ = binary.Decode(stored, binary.LittleEndian, samples)
	return samples
}

// saveSamples moves a sandbox's samples to the disk, so that a paused one takes no memory.
func (j *journal) saveSamples(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	samples, ok := j.samples[id]
	if !ok {
		return
	}
	delete(j.samples, id)
	stored, err := binary.Append(nil, binary.LittleEndian, samples)
	if err == nil {
		err = os.WriteFile(j.path(id, samplesSuffix), stored, 0o600)
	}
	if err != nil {
		slog.Warn("a sandbox's metrics could not be saved", "sandbox", id, "error", err)
	}
}

// Usage implements nodev1.NodeServiceClient.
func (n *Node) Usage(_ context.Context, req *nodev1.UsageRequest) (*nodev1.UsageResponse, error) {
	if err := checkID(req.GetSandboxId()); err != nil {
		return nil, err
	}
	n.journal.mu.Lock()
	samples := slices.Clone(n.journal.history(req.GetSandboxId()))
	n.journal.mu.Unlock()

	usage := &nodev1.UsageResponse{}
	for _, s := range samples {
		at := time.UnixMilli(s.UnixMilli)
		if at.Before(req.GetStart().AsTime()) || req.GetEnd() != nil && at.After(req.GetEnd().AsTime()) {
			continue
		}
		usage.Samples = append(usage.Samples, &nodev1.Sample{
			Time: timestamppb.New(at), Cpus: s.CPUs, CpuPercent: float64(s.CPUPercent),
			MemoryUsed: s.MemoryUsed, MemoryTotal: int64(s.MemoryTotal) << 20, MemoryCache: s.Cache,
			DiskUsed: s.DiskUsed, DiskTotal: int64(s.DiskTotal) << 20,
		})
	}
	return usage, nil
}
