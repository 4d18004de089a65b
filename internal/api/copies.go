package api

import (
	"net/http"

	"hutch/internal/control"
	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
)

func (h sandboxes) ForkSandbox(w http.ResponseWriter, r *http.Request, id string) {
	var body sandboxesapi.ForkRequest
	if !readJSON(w, r, &body) {
		return
	}
	timeout, err := parseSeconds("timeout", valueOr(body.Timeout, defaultShortTimeout))
	if err != nil {
		writeError(w, r, err)
		return
	}
	forks, err := h.control.Fork(r.Context(), teamID(r), id, valueOr(body.Count, 1), timeout)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusCreated, convertEach(forks, func(fork control.Forked) sandboxesapi.ForkResult {
		if fork.Err != nil {
			return sandboxesapi.ForkResult{Error: describeError(r, fork.Err)}
		}
		noteCreated(r, fork.Sandbox.ID)
		return sandboxesapi.ForkResult{Sandbox: h.access(fork.Sandbox)}
	}))
}

func (h sandboxes) CreateSnapshot(w http.ResponseWriter, r *http.Request, id string) {
	var body sandboxesapi.SnapshotRequest
	if !readJSON(w, r, &body) {
		return
	}
	snapshot, err := h.control.Snapshot(r.Context(), teamID(r), id, body.Name, valueOr(body.Memory, true))
	if err != nil {
		writeError(w, r, err)
		return
	}
	noteCreated(r, snapshot.ID())
	writeJSON(w, http.StatusCreated, describeSnapshot(snapshot))
}

func (h sandboxes) ListSnapshots(w http.ResponseWriter, r *http.Request, params sandboxesapi.ListSnapshotsParams) {
	wanted, err := parsePage(params.Limit, params.NextToken)
	if err != nil {
		writeError(w, r, err)
		return
	}
	filter := sandbox.SnapshotFilter{SandboxID: valueOr(params.SandboxID, ""), Name: valueOr(params.Name, "")}
	found, next, err := h.control.Snapshots(r.Context(), teamID(r), filter, wanted)
	if err != nil {
		writeError(w, r, err)
		return
	}
	setNextPage(w, next)
	writeJSON(w, http.StatusOK, convertEach(found, describeSnapshot))
}

func describeSnapshot(snapshot *sandbox.Snapshot) sandboxesapi.Snapshot {
	return sandboxesapi.Snapshot{SnapshotID: snapshot.ID(), Names: snapshot.Names()}
}
