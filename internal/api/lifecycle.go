package api

import (
	"cmp"
	"net/http"

	"hutch/internal/control"
	"hutch/internal/gen/sandboxesapi"
)

var errNoTimeout = failure(http.StatusBadRequest, "timeout is required")

func (h sandboxes) ConnectSandbox(w http.ResponseWriter, r *http.Request, id string) {
	h.connect(w, r, id, new(int64(defaultTimeout)))
}

func (h sandboxes) ConnectSandboxV1(w http.ResponseWriter, r *http.Request, id string) {
	h.connect(w, r, id, nil)
}

func (h sandboxes) connect(w http.ResponseWriter, r *http.Request, id string, defaultTimeout *int64) {
	var body sandboxesapi.ConnectRequest
	if !readJSON(w, r, &body) {
		return
	}
	seconds := cmp.Or(body.Timeout, defaultTimeout)
	if seconds == nil {
		writeError(w, r, errNoTimeout)
		return
	}
	timeout, err := parseSeconds("timeout", *seconds)
	if err := cmp.Or(err, h.keepsSize(r, id, body.CPUCount, body.MemoryMB)); err != nil {
		writeError(w, r, err)
		return
	}
	connected, resumed, err := h.control.Connect(r.Context(), teamID(r), id, timeout, !valueOr(body.Memory, true))
	switch {
	case err != nil:
		writeError(w, r, err)
	case resumed:
		writeJSON(w, http.StatusCreated, h.access(connected))
	default:
		writeJSON(w, http.StatusOK, h.access(connected))
	}
}

func (h sandboxes) ResumeSandbox(w http.ResponseWriter, r *http.Request, id string) {
	var body sandboxesapi.ResumeRequest
	if !readJSON(w, r, &body) {
		return
	}
	timeout, err := parseSeconds("timeout", valueOr(body.Timeout, defaultShortTimeout))
	if err := cmp.Or(err, h.keepsSize(r, id, body.CPUCount, body.MemoryMB)); err != nil {
		writeError(w, r, err)
		return
	}
	options := control.ResumeOptions{Reboot: !valueOr(body.Memory, true), AutoPause: body.AutoPause}
	resumed, err := h.control.Resume(r.Context(), teamID(r), id, timeout, options)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusCreated, h.access(resumed))
}

func (h sandboxes) PauseSandbox(w http.ResponseWriter, r *http.Request, id string) {
	var body sandboxesapi.PauseRequest
	if !readJSON(w, r, &body) {
		return
	}
	if body.RequireHealthyGuest {
		writeError(w, r, notImplemented("requireHealthyGuest"))
		return
	}
	writeOutcome(w, r, h.control.Pause(r.Context(), teamID(r), id, valueOr(body.Memory, true)))
}

func (h sandboxes) SetSandboxTimeout(w http.ResponseWriter, r *http.Request, id string) {
	var body sandboxesapi.TimeoutRequest
	if !readJSON(w, r, &body) {
		return
	}
	if body.Timeout == nil {
		writeError(w, r, errNoTimeout)
		return
	}
	timeout, err := parseSeconds("timeout", *body.Timeout)
	if err == nil {
		err = h.control.SetTimeout(r.Context(), teamID(r), id, timeout)
	}
	writeOutcome(w, r, err)
}

func (h sandboxes) RefreshSandbox(w http.ResponseWriter, r *http.Request, id string) {
	var body sandboxesapi.RefreshRequest
	if !readJSON(w, r, &body) {
		return
	}
	duration, err := parseSeconds("duration", valueOr(body.Duration, defaultShortTimeout))
	if err == nil {
		err = h.control.Refresh(r.Context(), teamID(r), id, duration)
	}
	writeOutcome(w, r, err)
}
