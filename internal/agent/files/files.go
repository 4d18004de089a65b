// Package files serves the guest's files: reads, writes, listings and watches.
//
// The kernel checks every permission, because a request runs on a thread that has
// taken on its account. A system call is dear here, so the usual case of each
// operation is tried first, and the reason for a failure is looked for afterwards.
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/agent/account"
	"hutch/internal/gen/hutchv1"
)

const (
	// chunkSize is how much of a file is held at once.
	chunkSize = 256 << 10
	// batchSize is about how much of a listing or a watch goes in one message.
	batchSize = 64 << 10
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

type service struct {
	accounts *account.Directory
	// canSudo reports whether an account can become root with no password just now.
	canSudo  func(*account.Account) bool
	watchers watchers
}

// Mount adds the file routes to the agent's.
func Mount(mux *http.ServeMux, accounts *account.Directory, options ...connect.HandlerOption) {
	s := &service{accounts: accounts, canSudo: shareAnswers(canSudo), watchers: watchers{byID: map[string]*watch{}}}
	mux.Handle(hutchv1.NewFileServiceHandler(s, options...))
	mux.HandleFunc("GET /v1/files", s.serveDownload)
	mux.HandleFunc("POST /v1/uploads", s.serveUpload)
	mux.HandleFunc("GET /v1/environment", s.serveEnvironment)
}

// serveEnvironment gives the sandbox's variables as /proc gives a process's.
func (s *service) serveEnvironment(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	for name, value := range s.accounts.Env() {
		_, _ = fmt.Fprintf(w, "%s=%s\x00", name, value)
	}
}

// begin gives the actor for a request, who must rest before it ends, and its path.
func (s *service) begin(user, name string) (*actor, string, error) {
	who, err := s.accounts.Lookup(user)
	if err != nil {
		return nil, "", err
	}
	path, err := who.Resolve(name)
	return s.actAs(who), path, err
}

var codeOfErrno = map[unix.Errno]connect.Code{
	unix.ENOENT:       connect.CodeNotFound,
	unix.EACCES:       connect.CodePermissionDenied,
	unix.EPERM:        connect.CodePermissionDenied,
	unix.EROFS:        connect.CodePermissionDenied,
	unix.ENOSPC:       connect.CodeResourceExhausted,
	unix.EDQUOT:       connect.CodeResourceExhausted,
	unix.EFBIG:        connect.CodeResourceExhausted,
	unix.EMFILE:       connect.CodeResourceExhausted,
	unix.ENOMEM:       connect.CodeResourceExhausted,
	unix.EEXIST:       connect.CodeInvalidArgument,
	unix.EISDIR:       connect.CodeInvalidArgument,
	unix.ENOTDIR:      connect.CodeInvalidArgument,
	unix.ENAMETOOLONG: connect.CodeInvalidArgument,
	unix.EINVAL:       connect.CodeInvalidArgument,
	unix.ELOOP:        connect.CodeFailedPrecondition,
	unix.ENOTEMPTY:    connect.CodeFailedPrecondition,
	unix.EXDEV:        connect.CodeFailedPrecondition,
	unix.EBUSY:        connect.CodeFailedPrecondition,
	unix.ETXTBSY:      connect.CodeFailedPrecondition,
	unix.ENOTSUP:      connect.CodeFailedPrecondition,
	unix.ENXIO:        connect.CodeFailedPrecondition,
	unix.ENODEV:       connect.CodeFailedPrecondition,
	unix.EAGAIN:       connect.CodeFailedPrecondition,
}

// explain turns what the kernel said of a path into an error for the caller.
func explain(err error, verb, path string) error {
	if _, explained := errors.AsType[*connect.Error](err); explained || err == nil {
		return err
	}
	code := connect.CodeInternal
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
		if known, ok := codeOfErrno[errno]; ok {
			code = known
		}
	}
	if code == connect.CodeNotFound {
		return failure(code, "cannot %s '%s': it does not exist", verb, path)
	}
	return failure(code, "cannot %s '%s': %v", verb, path, err)
}

// missingBelowFile counts a path that leads through a file as one that is not there.
func missingBelowFile(err error) error {
	if errors.Is(err, unix.ENOTDIR) {
		return unix.ENOENT
	}
	return err
}

func failure(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, errors.New(printable(fmt.Sprintf(format, args...))))
}

func printable(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

var errorWriter = connect.NewErrorWriter()

func isMissing(err error) bool { return errors.Is(missingBelowFile(err), fs.ErrNotExist) }
