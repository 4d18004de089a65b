package main

import (
	"net/http"
	"sync/atomic"
)

// probes answers whatever starts and stops this process.
//
// A control instance is ready as soon as it serves. It needs no node, which could
// not join before then, and no database, without which it still serves sandboxes.
type probes struct {
	ready, stopping atomic.Bool
}

func (p *probes) handler(rest http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.HandleFunc("GET /live", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if p.stopping.Load() {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		} else if !p.ready.Load() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	})
	return mux
}
