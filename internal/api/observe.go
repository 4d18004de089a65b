package api

import (
	"context"
	"net/http"
	"time"

	"github.com/felixge/httpsnoop"
)

// Call describes a request that has been answered.
type Call struct {
	Request *http.Request
	// Route is the pattern that it matched, if any.
	Route    string
	Status   int
	Duration time.Duration
	// Admin, or else TeamID and KeyID, say whose credential was accepted.
	Admin         bool
	TeamID, KeyID string
	// Created has the ids of what it made, which its path cannot name.
	Created []string
}

type callKey struct{}

// callOf gives what will be reported of a request.
func callOf(r *http.Request) *Call {
	if call, ok := r.Context().Value(callKey{}).(*Call); ok {
		return call
	}
	return &Call{}
}

func noteCreated(r *http.Request, id string) {
	call := callOf(r)
	call.Created = append(call.Created, id)
}

func observed(next http.Handler, observe func(*Call)) http.Handler {
	if observe == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := &Call{Request: r}
		reply := httpsnoop.CaptureMetrics(next, w, r.WithContext(context.WithValue(r.Context(), callKey{}, call)))
		call.Status, call.Duration = reply.Code, reply.Duration
		observe(call)
	})
}
