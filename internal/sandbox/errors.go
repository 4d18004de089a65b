package sandbox

import (
	"errors"
	"fmt"
)

// The kinds of error. Test for them with errors.Is; an error of no kind is a
// fault of the server.
var (
	ErrInvalid         = errors.New("invalid request")
	ErrUnauthenticated = errors.New("not authenticated")
	ErrForbidden       = errors.New("forbidden")
	ErrNotFound        = errors.New("not found")
	ErrConflict        = errors.New("conflict")
	ErrQuota           = errors.New("quota reached")
	ErrUnsupported     = errors.New("not implemented")
	// ErrUnavailable means that the same request may work later.
	ErrUnavailable = errors.New("unavailable")
	ErrNoSpace     = errors.New("no space left")
	ErrDamaged     = errors.New("damaged saved state")
)

// ErrHostFull is the ErrUnavailable of a host that lacks the room for a sandbox.
var ErrHostFull = Errorf(ErrUnavailable, "the host is full")

// ErrBeingMade is the ErrUnavailable of a built-in template that is minutes from ready.
var ErrBeingMade = Errorf(ErrUnavailable, "the template is being made")

// Conflicts over an idempotency key.
var (
	ErrKeyMismatch   = Errorf(ErrConflict, "this idempotency key was used for a different request")
	ErrKeyInProgress = Errorf(ErrConflict, "a request with this idempotency key is in progress")
)

// Errorf returns an error of the given kind whose text, meant for users, is the
// formatted message alone.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{error: fmt.Errorf(format, args...), kind: kind}
}

type kindError struct {
	error
	kind error
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }

// NotFound is the error for a sandbox that is gone, unknown or another team's.
func NotFound(id string) error {
	return Errorf(ErrNotFound, "sandbox %q was not found", id)
}
