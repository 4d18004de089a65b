package api

import (
	"errors"
	"math"
	"net/http"
	"time"

	"hutch/internal/gen/nodev1"
	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
)

// maxUnixSeconds is the last second that RFC 3339 can spell.
const maxUnixSeconds = 253402300799

func (h sandboxes) GetSandboxMetrics(w http.ResponseWriter, r *http.Request, id string, params sandboxesapi.GetSandboxMetricsParams) {
	start, end := valueOr(params.Start, 0), valueOr(params.End, maxUnixSeconds)
	if start < 0 || start > end || end > maxUnixSeconds {
		writeError(w, r, failure(http.StatusBadRequest, "start and end must be Unix seconds, with start no later than end"))
		return
	}
	// The whole of the last second counts, as a sample's timestampUnix would suggest.
	samples, err := h.control.Metrics(r.Context(), teamID(r), id, time.Unix(start, 0), time.Unix(end, int64(time.Second-1)))
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, convertEach(samples, describeSample))
}

func (h sandboxes) GetLatestMetrics(w http.ResponseWriter, r *http.Request, params sandboxesapi.GetLatestMetricsParams) {
	if len(params.SandboxIds) > maxPageSize {
		writeError(w, r, failure(http.StatusBadRequest, "sandbox_ids may name at most %d sandboxes", maxPageSize))
		return
	}
	latest := map[string]sandboxesapi.Metric{}
	for _, id := range params.SandboxIds {
		samples, err := h.control.Metrics(r.Context(), teamID(r), id, time.Time{}, time.Time{})
		if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
			writeError(w, r, err)
			return
		}
		if len(samples) > 0 {
			latest[id] = describeSample(samples[len(samples)-1])
		}
	}
	writeJSON(w, http.StatusOK, sandboxesapi.LatestMetrics{Sandboxes: latest})
}

func describeSample(sample *nodev1.Sample) sandboxesapi.Metric {
	return sandboxesapi.Metric{
		Timestamp:     sample.GetTime().AsTime(),
		TimestampUnix: sample.GetTime().GetSeconds(),
		CPUCount:      sample.GetCpus(),
		CPUUsedPct:    math.Round(sample.GetCpuPercent()*100) / 100, // E2B's CLI prints every digit
		MemUsed:       sample.GetMemoryUsed(),
		MemTotal:      sample.GetMemoryTotal(),
		MemCache:      sample.GetMemoryCache(),
		DiskUsed:      sample.GetDiskUsed(),
		DiskTotal:     sample.GetDiskTotal(),
	}
}
