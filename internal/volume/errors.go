package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"connectrpc.com/connect"
)

func failure(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

var errHostFull = failure(connect.CodeResourceExhausted, "the host's disk is full")

func errNoVolume(id string) error {
	return failure(connect.CodeNotFound, "volume %q was not found", id)
}

// hostError gives a code to an error from the directory of images.
func hostError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, errHostFull):
		return errHostFull
	}
	return connect.NewError(connect.CodeInternal, err)
}

var pathErrors = map[syscall.Errno]struct {
	code connect.Code
	text string
}{
	syscall.ENOENT:       {connect.CodeNotFound, "was not found, or its directory was not"},
	syscall.EEXIST:       {connect.CodeAlreadyExists, "exists already"},
	syscall.EISDIR:       {connect.CodeInvalidArgument, "is a directory"},
	syscall.ENOTDIR:      {connect.CodeInvalidArgument, "has a file where a directory is needed"},
	syscall.ELOOP:        {connect.CodeInvalidArgument, "goes through too many links"},
	syscall.ENAMETOOLONG: {connect.CodeInvalidArgument, "is too long"},
	syscall.EINVAL:       {connect.CodeInvalidArgument, "is not a valid path"},
	syscall.EXDEV:        {connect.CodeInvalidArgument, "leads out of the volume"},
	syscall.ENOTEMPTY:    {connect.CodeAborted, "is being written to"},
	syscall.ENOSPC:       {connect.CodeResourceExhausted, "does not fit: the volume is full, or the host's disk is"},
}

// pathError gives a code to an error from inside a volume, and names no path of the host.
func pathError(path string, err error) error {
	if _, coded := errors.AsType[*connect.Error](err); coded || err == nil {
		return err
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	// os.Root does not export its error.
	if e, isPathError := errors.AsType[*fs.PathError](err); isPathError && e.Err.Error() == "path escapes from parent" {
		errno, ok = syscall.EXDEV, true
	}
	if known, isKnown := pathErrors[errno]; isKnown {
		return failure(known.code, "%q %s", path, known.text)
	}
	if ok {
		err = errno
	}
	return failure(connect.CodeInternal, "%q: %v", path, err)
}
