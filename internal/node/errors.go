package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/blob"
)

func failure(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// coded gives an error the code that spec/node.proto promises for its cause.
func coded(err error) error {
	var already *connect.Error
	switch {
	case err == nil:
		return nil
	case errors.As(err, &already):
		return already
	case errors.Is(err, blob.ErrBucket):
		return connect.NewError(connect.CodeUnavailable, err)
	case errors.Is(err, blob.ErrDamaged):
		return connect.NewError(connect.CodeDataLoss, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return failure(connect.CodeResourceExhausted, "the host's disk is full")
	case errors.Is(err, fs.ErrNotExist):
		return connect.NewError(connect.CodeNotFound, err)
	case errors.Is(err, context.Canceled):
		return connect.NewError(connect.CodeCanceled, err)
	case errors.Is(err, context.DeadlineExceeded):
		return connect.NewError(connect.CodeDeadlineExceeded, err)
	}
	return connect.NewError(connect.CodeInternal, err)
}

var validID = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

// checkID refuses what is not safe as the name of a file.
func checkID(id string) error {
	if !validID.MatchString(id) {
		return failure(connect.CodeInvalidArgument, "%q is not an id", id)
	}
	return nil
}
