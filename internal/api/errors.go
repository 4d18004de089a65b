package api

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
)

// errorKinds says how each kind of error is answered. The first match wins.
var errorKinds = []struct {
	kind   error
	status int
	code   string
}{
	{sandbox.ErrKeyMismatch, http.StatusConflict, "idempotency_request_mismatch"},
	{sandbox.ErrKeyInProgress, http.StatusConflict, "idempotency_in_progress"},
	{sandbox.ErrInvalid, http.StatusBadRequest, ""},
	{sandbox.ErrUnauthenticated, http.StatusUnauthorized, ""},
	{sandbox.ErrForbidden, http.StatusForbidden, ""},
	{sandbox.ErrNotFound, http.StatusNotFound, ""},
	{sandbox.ErrConflict, http.StatusConflict, ""},
	{sandbox.ErrQuota, http.StatusTooManyRequests, ""},
	{sandbox.ErrUnsupported, http.StatusNotImplemented, ""},
	{sandbox.ErrUnavailable, http.StatusServiceUnavailable, ""},
	{sandbox.ErrNoSpace, http.StatusInsufficientStorage, ""},
}

// statusError is an error that has chosen its own status.
type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string { return e.message }

func failure(status int, format string, args ...any) error {
	return &statusError{status: status, message: fmt.Sprintf(format, args...)}
}

func notImplemented(what string) error {
	return failure(http.StatusNotImplemented, "%s is not implemented in Hutch", what)
}

// badParameter answers for a path or query that generated code cannot parse.
func badParameter(w http.ResponseWriter, r *http.Request, err error) {
	writeError(w, r, failure(http.StatusBadRequest, "%v", err))
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, sandbox.ErrBeingMade) {
		// Told nothing, the SDKs try again at once, and time out with no word of the cause.
		w.Header().Set("Retry-After", "60")
	}
	body := describeError(r, err)
	writeJSON(w, body.Code, body)
}

// describeError also logs an error that is the server's own fault.
func describeError(r *http.Request, err error) *sandboxesapi.Error {
	if chosen, ok := errors.AsType[*statusError](err); ok {
		return &sandboxesapi.Error{Code: chosen.status, Message: err.Error()}
	}
	for _, k := range errorKinds {
		if errors.Is(err, k.kind) {
			return &sandboxesapi.Error{Code: k.status, Message: err.Error(), ErrorCode: k.code}
		}
	}
	logFailure(r, err)
	return &sandboxesapi.Error{Code: http.StatusInternalServerError, Message: err.Error(), ErrorCode: "internal_server_error"}
}

func logFailure(r *http.Request, err error) {
	if r.Context().Err() == nil {
		slog.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}
}

// writeOutcome answers a call that has nothing to return.
func writeOutcome(w http.ResponseWriter, r *http.Request, err error) {
	if err != nil {
		writeError(w, r, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
