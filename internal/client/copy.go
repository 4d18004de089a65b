package client

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"hutch/internal/gen/hutchv1"
)

// maxComplaint bounds what is kept of a guest's program's standard error.
const maxComplaint = 4 << 10

// Progress is told how a transfer goes.
type Progress interface {
	// Writer gets each byte that has been transferred.
	io.Writer
	// Expect gives the number of bytes, if it is known.
	Expect(total int64)
	// Warn reports something that was left out.
	Warn(err error)
}

// Copy is a transfer of a file or a directory, by the rules of cp -r.
type Copy struct {
	Local, Guest string
	// User is the account in the guest, or empty for the template's.
	User     string
	Progress Progress
}

// SplitPlace reads SANDBOX:PATH. The sandbox is empty for a local path, which is
// one with no colon, or with a slash before it.
func SplitPlace(place string) (sandbox, path string) {
	sandbox, path, found := strings.Cut(place, ":")
	if !found || sandbox == "" || strings.Contains(sandbox, "/") {
		return "", place
	}
	if path == "" {
		path = "~"
	}
	return sandbox, path
}

// nameWithin gives the name that a source takes in a directory. It is empty if the
// source has no name of its own, such as dir/., so that its contents are merged.
func nameWithin(source string) string {
	switch name := path.Base(source); name {
	case ".", "..", "/":
		return ""
	default:
		return name
	}
}

// stat describes what a path leads to.
func (s *Sandbox) stat(ctx context.Context, user, name string) (*hutchv1.Entry, error) {
	reply, err := persist(ctx, s, s.files.Stat, &hutchv1.StatRequest{User: user, Path: name})
	if err != nil {
		return nil, err
	}
	entry := reply.GetEntry()
	if target := entry.GetTarget(); target != nil {
		return &hutchv1.Entry{Path: entry.GetPath(), Type: target.GetType(), Mode: target.GetMode()}, nil
	}
	return entry, nil
}

func isDirectory(entry *hutchv1.Entry) bool {
	return entry.GetType() == hutchv1.FileType_FILE_TYPE_DIRECTORY
}

// tool runs one of the guest's programs, which must succeed.
func (s *Sandbox) tool(ctx context.Context, user string, stdin io.Reader, stdout io.Writer, program string, args ...string) error {
	var said complaint
	config := &hutchv1.ProcessConfig{Program: program, Args: args, User: user, Cwd: new("/")}
	status, err := s.Run(ctx, Command{Config: config, Stdin: stdin, Stdout: stdout, Stderr: &said})
	if err == nil && status != 0 {
		return fmt.Errorf("%s in the sandbox ended with status %d: %s", program, status, strings.TrimSpace(string(said)))
	}
	return err
}

// A complaint keeps the beginning of what is written to it.
type complaint []byte

func (c *complaint) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), maxComplaint-len(*c))]...)
	return len(p), nil
}
