package gateway

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"hutch/internal/clock"
)

const (
	// sampleAge is older than the latest sample of any run that has one.
	sampleAge = 10 * time.Second
	// samplePoll paces the wait for a run's first sample.
	samplePoll = 200 * time.Millisecond
)

func (g *Gateway) mountStatus() {
	g.mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	})
	g.mux.Handle("GET /envs", plainRoute(serveEnvironment))
	g.mux.Handle("GET /metrics", plainRoute(g.serveMetrics))
}

func serveEnvironment(w http.ResponseWriter, r *http.Request) error {
	reply, err := askAgent(r.Context(), http.MethodGet, "/v1/environment", nil)
	if err != nil {
		return err
	}
	if bytes.Count(reply, []byte{0}) > maxAgentItems {
		return exhausted(errManyItems)
	}
	variables := map[string]string{}
	for variable := range strings.SplitSeq(string(reply), "\x00") {
		if name, value, ok := strings.Cut(variable, "="); ok {
			variables[name] = value
		}
	}
	writeJSON(w, http.StatusOK, variables)
	return nil
}

// serveMetrics gives the node's latest sample, which a guest cannot forge.
func (g *Gateway) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	for since := time.Now().Add(-sampleAge); ; {
		samples, err := g.sandboxes.Usage(r.Context(), linkOf(r.Context()).route.Sandbox(), since)
		if err != nil {
			return err
		}
		if len(samples) > 0 {
			s := samples[len(samples)-1]
			writeJSON(w, http.StatusOK, map[string]any{
				"ts": s.GetTime().GetSeconds(), "cpu_count": s.GetCpus(), "cpu_used_pct": s.GetCpuPercent(),
				"mem_total": s.GetMemoryTotal(), "mem_used": s.GetMemoryUsed(), "mem_cache": s.GetMemoryCache(),
				"mem_total_mib": s.GetMemoryTotal() >> 20, "mem_used_mib": s.GetMemoryUsed() >> 20,
				"disk_total": s.GetDiskTotal(), "disk_used": s.GetDiskUsed(),
			})
			return nil
		}
		if err := clock.Sleep(r.Context(), samplePoll); err != nil {
			return err
		}
	}
}
