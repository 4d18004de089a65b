package api

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"time"
)

// DefaultMaxBody is the most bytes that a JSON request may have, unless the
// operator sets another limit.
const DefaultMaxBody = 1 << 20

const (
	bodyTimeout = 30 * time.Second
	// A client that is cut off while it writes reports a broken pipe and not our
	// answer, so this much of an oversized body is read and dropped.
	maxDiscard = 16 << 20
)

type maxBodyKey struct{}

// readJSON decodes the request's body into v, taking an empty one for {}. If it
// returns false it has answered the request.
func readJSON(w http.ResponseWriter, r *http.Request, v any) bool {
	data, err := readBody(w, r)
	if err == nil {
		err = decodeJSON("", bytes.TrimPrefix(data, []byte("\uFEFF")), v)
	}
	if err != nil {
		writeError(w, r, err)
	}
	return err == nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	limit, ok := r.Context().Value(maxBodyKey{}).(int64)
	if !ok {
		limit = DefaultMaxBody
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout))
	data, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return nil, failure(http.StatusBadRequest, "cannot read the request body: %v", err)
	}
	if int64(len(data)) > limit {
		_, _ = io.CopyN(io.Discard, r.Body, maxDiscard)
		return nil, failure(http.StatusRequestEntityTooLarge, "the request body is larger than %d bytes", limit)
	}
	_ = connection.SetReadDeadline(time.Time{})
	return data, nil
}

// decodeJSON leaves v alone if data is empty. It refuses fields that v lacks,
// since the caller would count on them. Errors call data by name, which is
// empty for a whole body.
func decodeJSON(name string, data []byte, v any) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	err := json.Unmarshal(data, v, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return failure(http.StatusBadRequest, "the request body is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	field := fieldName(name, semantic.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		return failure(http.StatusBadRequest, "unknown field %s", field)
	}
	return failure(http.StatusBadRequest, "%s must be %s", field, describeType(semantic.GoType))
}

func fieldName(root string, pointer jsontext.Pointer) string {
	for token := range pointer.Tokens() {
		root += "." + token
	}
	if root == "" {
		return "the request body"
	}
	return strings.TrimPrefix(root, ".")
}

func describeType(t reflect.Type) string {
	switch {
	case t == nil:
		return "of another type"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Slice:
		return "an array"
	case t.Kind() == reflect.Map, t.Kind() == reflect.Struct:
		return "an object"
	case t.Kind() >= reflect.Int && t.Kind() <= reflect.Uint64:
		return "a whole number within its range"
	default:
		return "a valid " + t.Name()
	}
}

// writeJSON answers with v, in which a nil slice or map is empty and not null.
func writeJSON(w http.ResponseWriter, status int, v any) {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		slog.Error("cannot encode a reply", "error", err)
		status, data = http.StatusInternalServerError, []byte(`{"code":500,"message":"cannot encode the reply"}`)
	}
	writeEncoded(w, status, data)
}

func writeEncoded(w http.ResponseWriter, status int, data []byte) {
	if len(data) > 0 {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
	}
	w.WriteHeader(status)
	_, _ = w.Write(data)
}

// valueOr returns what an optional field holds, or else its default.
func valueOr[T any](field *T, fallback T) T {
	if field == nil {
		return fallback
	}
	return *field
}

// convertEach turns domain values into their wire form.
func convertEach[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}
