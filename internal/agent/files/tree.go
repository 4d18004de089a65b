package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/gen/hutchv1"
)

const directoryMode = 0o755

func makeParents(path string) error { return os.MkdirAll(filepath.Dir(path), directoryMode) }

func (s *service) Stat(_ context.Context, req *hutchv1.StatRequest) (*hutchv1.StatResponse, error) {
	who, path, err := s.begin(req.GetUser(), req.GetPath())
	if err != nil {
		return nil, err
	}
	defer who.rest()
	entry, err := who.describe(path)
	return &hutchv1.StatResponse{Entry: entry}, explain(err, "stat", path)
}

func (s *service) MakeDirectory(_ context.Context, req *hutchv1.MakeDirectoryRequest) (*hutchv1.MakeDirectoryResponse, error) {
	who, path, err := s.begin(req.GetUser(), req.GetPath())
	if err != nil {
		return nil, err
	}
	defer who.rest()
	err = who.do(func() error {
		err := unix.Mkdir(path, directoryMode)
		if errors.Is(err, unix.ENOENT) {
			return os.MkdirAll(path, directoryMode)
		}
		if errors.Is(err, unix.EEXIST) && checkDirectory(path) == nil {
			return failure(connect.CodeAlreadyExists, "the directory '%s' already exists", path)
		}
		return err
	})
	if err != nil {
		return nil, explain(err, "make the directory", path)
	}
	entry, err := who.describe(path)
	return &hutchv1.MakeDirectoryResponse{Entry: entry}, explain(err, "stat", path)
}

// checkDirectory follows links.
func checkDirectory(path string) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return missingBelowFile(err)
	}
	if kind(&stat) != unix.S_IFDIR {
		return unix.ENOTDIR
	}
	return nil
}

func (s *service) Move(_ context.Context, req *hutchv1.MoveRequest) (*hutchv1.MoveResponse, error) {
	who, source, err := s.begin(req.GetUser(), req.GetSource())
	if err != nil {
		return nil, err
	}
	defer who.rest()
	destination, err := who.Resolve(req.GetDestination())
	if err != nil {
		return nil, err
	}
	if err := who.do(func() error { return unix.Lstat(source, new(unix.Stat_t)) }); err != nil {
		return nil, explain(missingBelowFile(err), "move", source)
	}
	// The kernel would refuse too, but only after the parents were made.
	if strings.HasPrefix(destination, source+"/") {
		return nil, failure(connect.CodeInvalidArgument, "cannot move '%s' into itself, to '%s'", source, destination)
	}
	err = who.do(func() error {
		if err := makeParents(destination); err != nil {
			return err
		}
		return unix.Rename(source, destination)
	})
	if err != nil {
		return nil, explain(err, "move '"+source+"' to", destination)
	}
	entry, err := who.describe(destination)
	return &hutchv1.MoveResponse{Entry: entry}, explain(err, "stat", destination)
}

func (s *service) Remove(_ context.Context, req *hutchv1.RemoveRequest) (*hutchv1.RemoveResponse, error) {
	who, path, err := s.begin(req.GetUser(), req.GetPath())
	if err != nil {
		return nil, err
	}
	defer who.rest()
	// Both are what a caller's unset variable turns into.
	if req.GetPath() == "" || path == "/" {
		return nil, failure(connect.CodeInvalidArgument, "refusing to remove '%s': the path is empty or the root directory", path)
	}
	if err := who.do(func() error { return os.RemoveAll(path) }); err != nil && !isMissing(err) {
		return nil, explain(err, "remove", path)
	}
	return &hutchv1.RemoveResponse{}, nil
}
