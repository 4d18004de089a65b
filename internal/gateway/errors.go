package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	"hutch/internal/sandbox"
)

// statusError is the body of an error on the plain HTTP routes.
type statusError struct {
	SandboxID string `json:"sandboxId,omitempty"`
	Message   string `json:"message"`
	Port      int    `json:"port,omitempty"`
	Code      int    `json:"code"`
}

func (e *statusError) Error() string { return e.Message }

func failure(status int, format string, args ...any) error {
	return &statusError{Code: status, Message: fmt.Sprintf(format, args...)}
}

func exhausted(err error) error { return connect.NewError(connect.CodeResourceExhausted, err) }

var statusOfCode = map[connect.Code]int{
	connect.CodeInvalidArgument:    http.StatusBadRequest,
	connect.CodeFailedPrecondition: http.StatusBadRequest,
	connect.CodePermissionDenied:   http.StatusForbidden,
	connect.CodeNotFound:           http.StatusNotFound,
	connect.CodeAlreadyExists:      http.StatusConflict,
	connect.CodeAborted:            http.StatusConflict,
	connect.CodeResourceExhausted:  http.StatusInsufficientStorage,
	connect.CodeUnimplemented:      http.StatusNotImplemented,
	connect.CodeUnavailable:        http.StatusServiceUnavailable,
	connect.CodeDeadlineExceeded:   http.StatusGatewayTimeout,
}

// writeError answers a plain HTTP request with a failure or an error from the agent.
func writeError(w http.ResponseWriter, err error) {
	body, ok := errors.AsType[*statusError](err)
	if !ok {
		safe := fromAgent(err)
		body = &statusError{Code: http.StatusInternalServerError, Message: safe.Message()}
		if status, ok := statusOfCode[safe.Code()]; ok {
			body.Code = status
		}
	}
	writeJSON(w, body.Code, body)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	body, _ := json.Marshal(value) // only plain strings, numbers and maps come here
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

var rpcErrors = connect.NewErrorWriter()

// refuseCall turns a request for agentPort away, in the protocol that it came in.
func refuseCall(w http.ResponseWriter, r *http.Request, err error) {
	service, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	refusal, ok := errors.AsType[*statusError](err)
	if !ok || !strings.Contains(service, ".") {
		writeError(w, err)
		return
	}
	code := connect.CodeUnauthenticated
	if refusal.Code == http.StatusTooManyRequests {
		code = connect.CodeResourceExhausted
	}
	_ = rpcErrors.Write(w, r, connect.NewError(code, err))
}

// refuse answers a request whose sandbox could not be reached.
func refuse(w http.ResponseWriter, r *http.Request, id string, err error) {
	status, message := http.StatusServiceUnavailable, err.Error()
	switch {
	case errors.Is(err, errMayNotWake):
		status = http.StatusForbidden
	case errors.Is(err, sandbox.ErrNotFound):
		// The SDKs match these words.
		status, message = http.StatusBadGateway, "The sandbox was not found"
	case errors.Is(err, sandbox.ErrConflict):
		status = http.StatusConflict
	case errors.Is(err, sandbox.ErrQuota):
		status = http.StatusTooManyRequests
	case errors.Is(err, sandbox.ErrUnavailable), errors.Is(err, sandbox.ErrNoSpace), r.Context().Err() != nil:
	default:
		slog.Error("reaching a sandbox", "sandbox", id, "error", err)
		status, message = http.StatusInternalServerError, "The sandbox could not be reached; the server's log says why"
	}
	writeSandboxError(w, r, id, status, message, 0)
}

// writeSandboxError answers in the gateway's own name: with a page if a person
// navigated here, and else in JSON. Port is zero unless it is the cause.
func writeSandboxError(w http.ResponseWriter, r *http.Request, id string, status int, message string, port int) {
	allowOrigin(w, r)
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		writeJSON(w, status, &statusError{SandboxID: id, Message: message, Port: port, Code: status})
		return
	}
	subject := "Sandbox " + id
	if port != 0 {
		subject += ", port " + strconv.Itoa(port)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, errorPage, html.EscapeString(message), html.EscapeString(subject))
}

const errorPage = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>%[1]s</title>
<body style="font-family: system-ui; max-width: 40rem; margin: 4rem auto; padding: 0 1rem">
<h1>%[1]s</h1>
<p>%[2]s</p>
`
