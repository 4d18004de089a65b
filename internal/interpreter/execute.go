package interpreter

import (
	"errors"
	"net/http"
	"strings"
)

type executeRequest struct {
	Code      *string           `json:"code"`
	ContextID string            `json:"context_id"`
	Language  string            `json:"language"`
	Env       map[string]string `json:"env_vars"`
}

func (r *executeRequest) check() error {
	if r.Code == nil {
		return refuse(http.StatusBadRequest, "code is missing")
	}
	if r.ContextID != "" && r.Language != "" {
		return refuse(http.StatusBadRequest, "give context_id or language, not both")
	}
	for name, value := range r.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return refuse(http.StatusBadRequest, "env_vars: %q is empty or has = in its name, or holds a NUL", name)
		}
	}
	return nil
}

func (s *server) execute(w http.ResponseWriter, r *http.Request) error {
	var request executeRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if err := request.check(); err != nil {
		return err
	}
	c, err := s.contexts.find(request.ContextID, request.Language)
	if err != nil {
		return err
	}
	// An editor on Windows starts a file with a byte order mark.
	job := cell{Code: strings.TrimPrefix(*request.Code, "\ufeff"), Env: request.Env}
	if err := c.language.check(job); err != nil {
		return err
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	events := newEventStream(w, http.NewResponseController(w).Flush)
	defer events.end()
	if err := c.execute(r.Context(), job, events); err != nil {
		name := "KernelError"
		if errors.Is(err, errKernelDied) {
			name = "DeadKernelError"
		}
		events.send(errorEvent{Type: "error", Name: name, Value: err.Error(), Traceback: name + ": " + err.Error()})
	}
	return nil
}
