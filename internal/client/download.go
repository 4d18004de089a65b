package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"hutch/internal/client/archive"
	"hutch/internal/gen/hutchv1"
)

// Download copies from the sandbox to this machine.
func (s *Sandbox) Download(ctx context.Context, c Copy) error {
	source, err := s.stat(ctx, c.User, c.Guest)
	if err != nil {
		return err
	}
	if info, err := os.Stat(c.Local); err == nil && info.IsDir() || strings.HasSuffix(c.Local, "/") {
		if err := os.MkdirAll(c.Local, 0o777); err != nil {
			return err
		}
		// The name is the caller's, whatever the guest says that the path is.
		if strings.TrimRight(c.Guest, "/") != "~" {
			c.Local = strings.TrimRight(c.Local, "/") + "/" + nameWithin(c.Guest)
		}
	}
	if isDirectory(source) {
		return s.downloadDirectory(ctx, c, source)
	}
	return s.downloadFile(ctx, c, source)
}

func (s *Sandbox) downloadFile(ctx context.Context, c Copy, source *hutchv1.Entry) error {
	request, err := s.request(ctx, http.MethodGet, "/v1/files", url.Values{"path": {c.Guest}, "user": {c.User}}, nil)
	if err != nil {
		return err
	}
	response, err := s.client.send(request)
	if err != nil {
		return s.explain(ctx, err)
	}
	defer response.Body.Close()
	c.Progress.Expect(response.ContentLength)
	err = save(c.Local, fs.FileMode(source.GetMode()), io.TeeReader(response.Body, c.Progress))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return s.explain(ctx, fmt.Errorf("%s changed while it was read, or the connection broke", c.Guest))
	}
	return err
}

// save treats a path that the user gave as cp does: it follows a link, keeps an
// old file's mode, and writes into a device or a pipe.
func save(name string, mode fs.FileMode, content io.Reader) error {
	if old, err := os.Stat(name); err == nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	} else if err == nil {
		mode = old.Mode()
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
	}
	directory, name := filepath.Split(name)
	root, err := os.OpenRoot(cmp.Or(directory, "."))
	if err != nil {
		return err
	}
	defer root.Close()
	return archive.WriteFile(root, name, mode, content)
}

func (s *Sandbox) downloadDirectory(ctx context.Context, c Copy, source *hutchv1.Entry) error {
	if err := os.Mkdir(c.Local, archive.DirectoryMode(fs.FileMode(source.GetMode()))); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	root, err := os.OpenRoot(c.Local)
	if err != nil {
		return err
	}
	defer root.Close()

	packed, packing := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := s.tool(ctx, c.User, nil, packing, "tar", "-c", "-b", "512", "-f", "-", "-C", source.GetPath(), ".")
		packing.CloseWithError(err)
		ended <- err
	}()
	if err = archive.Unpack(ctx, root, io.TeeReader(packed, c.Progress), c.Progress.Warn); err == nil {
		// Padding follows the archive, and then the news of what tar could not read.
		_, err = io.Copy(io.Discard, packed)
	}
	packed.Close()
	return cmp.Or(err, <-ended)
}
