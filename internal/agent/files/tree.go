package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"hutch/internal/agent/account"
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
	entry, err := who.describe(path, s.accounts.Names())
	return &hutchv1.StatResponse{Entry: entry}, explain(err, "stat", path)
}

func (s *service) MakeDirectory(_ context.Context, req *hutchv1.MakeDirectoryRequest) (*hutchv1.MakeDirectoryResponse, error) {
	who, path, err := s.begin(req.GetUser(), req.GetPath())
	if err != nil {
		return nil, err
	}
	defer who.rest()
	names := s.accounts.Names()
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
	entry, err := who.describe(path, names)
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
	names := s.accounts.Names()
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
	entry, err := who.describe(destination, names)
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

func (s *service) ListDirectory(ctx context.Context, req *hutchv1.ListDirectoryRequest, stream *connect.ServerStream[hutchv1.ListDirectoryResponse]) error {
	who, path, err := s.begin(req.GetUser(), req.GetPath())
	if err != nil {
		return err
	}
	defer who.rest()
	l := &listing{who: who, names: s.accounts.Names(), stream: stream}
	if err := who.do(func() error { return checkDirectory(path) }); err != nil {
		return explain(err, "list", path)
	}
	if err := l.walk(ctx, path, max(req.GetDepth(), 1)); err != nil {
		return err
	}
	return l.flush()
}

type listing struct {
	who    *actor
	names  account.Names
	stream *connect.ServerStream[hutchv1.ListDirectoryResponse]
	batch  []*hutchv1.Entry
	size   int
}

// walk passes over what is removed while it runs.
func (l *listing) walk(ctx context.Context, directory string, depth uint32) error {
	var children []string
	err := l.who.do(func() error {
		file, err := os.OpenFile(directory, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		children, err = file.Readdirnames(0)
		return err
	})
	if err != nil && !isMissing(err) {
		return explain(err, "list", directory)
	}
	slices.Sort(children)
	for _, name := range children {
		path := filepath.Join(directory, name)
		entry, err := l.who.describe(path, l.names)
		if isMissing(err) {
			continue
		} else if err != nil {
			return explain(err, "stat", path)
		}
		l.batch = append(l.batch, entry)
		if l.size += proto.Size(entry); l.size >= batchSize {
			err = l.flush()
		}
		if err == nil && depth > 1 && entry.GetType() == hutchv1.FileType_FILE_TYPE_DIRECTORY {
			err = l.walk(ctx, path, depth-1)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *listing) flush() error {
	if len(l.batch) == 0 {
		return nil
	}
	err := l.stream.Send(&hutchv1.ListDirectoryResponse{Entries: l.batch})
	l.batch, l.size = l.batch[:0], 0
	return err
}
