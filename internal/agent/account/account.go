// Package account says on whose behalf a request runs and what its paths mean.
// It checks no permissions: that is the kernel's job.
package account

import (
	"fmt"
	"path"
	"strings"
	"syscall"

	"connectrpc.com/connect"
)

// Account is a user of the guest.
type Account struct {
	Name     string
	UID, GID uint32
	// Groups holds GID and the supplementary groups.
	Groups []uint32
	// Home and Workdir are clean, absolute paths.
	Home string
	// Workdir is the template's, or else Home.
	Workdir string
	// Names are those of all accounts when this one was looked up.
	Names Names
}

// Credential is the identity of the account's processes.
func (a *Account) Credential() *syscall.Credential {
	return &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}
}

// Resolve makes a request's path clean and absolute, without touching the file
// system. An empty one is the workdir; a relative one starts at home.
func (a *Account) Resolve(name string) (string, error) {
	switch {
	case name == "":
		return a.Workdir, nil
	case strings.ContainsRune(name, 0):
		return "", invalid("path %q contains a NUL byte", name)
	case name[0] == '/':
		return path.Clean(name), nil
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join(a.Home, name[1:]), nil
	case name[0] == '~':
		return "", invalid("cannot expand '%s': only ~ and ~/ name a home directory", name)
	default:
		return path.Join(a.Home, name), nil
	}
}

func invalid(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}
