package client

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"connectrpc.com/connect"

	"hutch/internal/client/archive"
	"hutch/internal/gen/hutchv1"
)

// The modes that a sandbox gives to what it creates.
const newFileMode, newDirectoryMode = 0o644, 0o755

// Upload copies from this machine into the sandbox.
func (s *Sandbox) Upload(ctx context.Context, c Copy) error {
	info, err := os.Stat(c.Local)
	if err != nil {
		return err
	}
	existing, err := s.statIfThere(ctx, c.User, c.Guest)
	// A slash at the end asks for a directory, which is made if it is missing.
	if name := nameWithin(c.Local); err == nil && name != "" && (isDirectory(existing) || strings.HasSuffix(c.Guest, "/")) {
		c.Guest = strings.TrimRight(c.Guest, "/") + "/" + name
		existing, err = s.statIfThere(ctx, c.User, c.Guest)
	}
	if err != nil {
		return err
	}
	mode := fs.FileMode(newFileMode)
	if info.IsDir() {
		mode, err = newDirectoryMode, s.uploadDirectory(ctx, c, existing)
	} else {
		err = s.uploadFile(ctx, c, info)
	}
	if err != nil || existing != nil || info.Mode().Perm() == mode || !info.IsDir() && !info.Mode().IsRegular() {
		return err
	}
	made, err := s.stat(ctx, c.User, c.Guest)
	if err != nil {
		return err
	}
	return s.tool(ctx, c.User, nil, io.Discard, "chmod", fmt.Sprintf("%o", info.Mode().Perm()), made.GetPath())
}

func (s *Sandbox) statIfThere(ctx context.Context, user, name string) (*hutchv1.Entry, error) {
	entry, err := s.stat(ctx, user, name)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil, nil
	}
	return entry, err
}

func (s *Sandbox) uploadFile(ctx context.Context, c Copy, info fs.FileInfo) error {
	file, err := os.Open(c.Local)
	if err != nil {
		return err
	}
	defer file.Close()
	request, err := s.request(ctx, http.MethodPut, "/v1/files", url.Values{"path": {c.Guest}, "user": {c.User}}, io.TeeReader(file, c.Progress))
	if err != nil {
		return err
	}
	// With its size known, a file past the limit is refused before it is sent.
	request.ContentLength = info.Size()
	c.Progress.Expect(info.Size())
	response, err := s.client.send(request)
	if err != nil {
		return s.explain(ctx, err)
	}
	return response.Body.Close()
}

// uploadDirectory goes through tar, since files alone would lose modes, links and
// empty directories, and take a call each.
func (s *Sandbox) uploadDirectory(ctx context.Context, c Copy, target *hutchv1.Entry) error {
	if target == nil {
		made, err := persist(ctx, s, s.files.MakeDirectory, &hutchv1.MakeDirectoryRequest{User: c.User, Path: c.Guest})
		if err != nil {
			return err
		}
		target = made.GetEntry()
	}
	if !isDirectory(target) {
		return fmt.Errorf("cannot copy a directory onto %s, which is not one", c.Guest)
	}
	packed, packing := io.Pipe()
	defer packed.Close()
	go func() { packing.CloseWithError(archive.Pack(packing, c.Local, c.Progress.Warn)) }()
	return s.tool(ctx, c.User, io.TeeReader(packed, c.Progress), io.Discard, "tar", "-x", "-p", "-o", "-f", "-", "-C", target.GetPath())
}
