package process

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/agent/account"
	"hutch/internal/agent/child"
	"hutch/internal/gen/hutchv1"
)

// spawn starts a process in a session of its own. Nothing reads its output yet.
func (s *service) spawn(req *hutchv1.StartRequest) (*process, error) {
	config := req.GetConfig()
	if config.GetProgram() == "" {
		return nil, failure(connect.CodeInvalidArgument, "no program was named")
	}
	if slices.ContainsFunc(config.GetArgs(), func(arg string) bool { return strings.ContainsRune(arg, 0) }) {
		return nil, failure(connect.CodeInvalidArgument, "the command contains a NUL byte")
	}
	owner, err := s.accounts.Lookup(config.GetUser())
	if err != nil {
		return nil, err
	}
	dir, err := workingDirectory(owner, config.GetCwd())
	if err != nil {
		return nil, err
	}
	env := s.accounts.Environ(owner, config.GetEnv())
	envList, err := listEnv(env)
	if err != nil {
		return nil, err
	}

	streams, err := openStreams(req, owner)
	if err != nil {
		return nil, err
	}
	defer streams.closeChildEnds()
	attr := &syscall.ProcAttr{
		Dir:   dir,
		Env:   envList,
		Files: streams.child[:],
		Sys:   &syscall.SysProcAttr{Credential: owner.Credential(), Setsid: true, Setctty: streams.terminal},
	}
	argv := append([]string{config.GetProgram()}, config.GetArgs()...)
	pid, exited, unrunnable, err := launch(argv, env["PATH"], attr)
	if err != nil {
		streams.closeOwnEnds()
		return nil, failure(startCode(err), "cannot start '%s' as %s in '%s': %w", config.GetProgram(), owner.Name, dir, err)
	}
	p := newProcess(pid, exited, config, streams, s.output.NewLog())
	p.unrunnable = unrunnable
	return p, nil
}

// launch leaves a program that the kernel will not run to the shell, which runs
// a script that has no #! line, and otherwise says why not and exits with the
// status that callers know: 127 or 126. It is unrunnable if that much is sure.
func launch(argv []string, searchPath string, attr *syscall.ProcAttr) (pid int, exited <-chan syscall.WaitStatus, unrunnable bool, err error) {
	file, isOnly := lookPath(argv[0], searchPath)
	pid, exited, err = child.Start(file, argv, attr)
	refused := errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EACCES)
	if refused || errors.Is(err, syscall.ENOEXEC) {
		pid, exited, err = child.Start("/bin/sh", slices.Concat([]string{"sh", "-c", `exec "$@"`, "sh"}, argv), attr)
	}
	return pid, exited, refused && isOnly, err
}

// lookPath gives an empty path, which no exec finds, if there is no such program.
// isOnly means that a shell would find nothing else.
func lookPath(name, searchPath string) (file string, isOnly bool) {
	if strings.Contains(name, "/") {
		return name, true
	}
	for dir := range strings.SplitSeq(searchPath, ":") {
		if !path.IsAbs(dir) {
			// Only the child knows what this means, so the shell will search.
			return "", false
		}
		file := path.Join(dir, name)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file, false
		}
	}
	return "", true
}

func startCode(err error) connect.Code {
	for _, shortage := range []error{syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE, syscall.ENOSPC} {
		if errors.Is(err, shortage) {
			return connect.CodeResourceExhausted
		}
	}
	return connect.CodeInvalidArgument
}

func workingDirectory(owner *account.Account, cwd string) (string, error) {
	dir, err := owner.Resolve(cwd)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, os.ErrNotExist) && cwd == "" && dir == owner.Home:
		// As at a login: many accounts have no home.
		return "/", nil
	case errors.Is(err, os.ErrNotExist):
		return "", failure(connect.CodeInvalidArgument, "cwd '%s' does not exist", dir)
	case err != nil:
		return "", failure(connect.CodeInvalidArgument, "cwd '%s': %w", dir, errors.Unwrap(err))
	case !info.IsDir():
		return "", failure(connect.CodeInvalidArgument, "cwd '%s' is not a directory", dir)
	}
	return dir, nil
}

func listEnv(env map[string]string) ([]string, error) {
	list := make([]string, 0, len(env))
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return nil, failure(connect.CodeInvalidArgument, "%q cannot be the name of a variable", name)
		}
		if strings.ContainsRune(value, 0) {
			return nil, failure(connect.CodeInvalidArgument, "the value of %s contains a NUL byte", name)
		}
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list, nil
}
