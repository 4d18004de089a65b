package api

import (
	"net/http"

	"hutch/internal/gen/nodesapi"
	"hutch/internal/sandbox"
)

// nodes implements nodesapi.ServerInterface.
type nodes struct{ *Server }

func (s *Server) serveNodes() {
	nodesapi.HandlerWithOptions(nodes{s}, nodesapi.StdHTTPServerOptions{BaseRouter: s.adminRoutes(), ErrorHandlerFunc: badParameter})
}

func (h nodes) ListNodes(w http.ResponseWriter, r *http.Request) {
	reports, err := h.control.Nodes(r.Context())
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, convertEach(reports, func(n sandbox.NodeReport) nodesapi.Node {
		return nodesapi.Node{
			ID: n.ID, Address: n.Address, State: nodesapi.NodeState(n.State), Sandboxes: n.Sandboxes,
			MemoryFree: n.MemoryFree, MemoryTotal: n.MemoryTotal, DiskFree: n.DiskFree,
			UnsharedVolumes: append([]string{}, n.UnsharedVolumes...), HeldSandboxes: append([]string{}, n.HeldSandboxes...),
		}
	}))
}

func (h nodes) DrainNode(w http.ResponseWriter, r *http.Request, id string) {
	writeOutcome(w, r, h.control.SetDraining(r.Context(), id, true))
}

func (h nodes) UndrainNode(w http.ResponseWriter, r *http.Request, id string) {
	writeOutcome(w, r, h.control.SetDraining(r.Context(), id, false))
}

func (h nodes) LoseNode(w http.ResponseWriter, r *http.Request, id string) {
	writeOutcome(w, r, h.control.DeclareLost(r.Context(), id))
}
