package files

import (
	"context"
	"path/filepath"
	"slices"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"hutch/internal/gen/hutchv1"
)

// surveySize is how many entries are looked at in one batch of system calls.
const surveySize = 128

func (s *service) ListDirectory(ctx context.Context, req *hutchv1.ListDirectoryRequest, stream *connect.ServerStream[hutchv1.ListDirectoryResponse]) error {
	who, path, err := s.begin(req.GetUser(), req.GetPath())
	if err != nil {
		return err
	}
	defer who.rest()
	l := &listing{who: who, stream: stream}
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
	stream *connect.ServerStream[hutchv1.ListDirectoryResponse]
	batch  []*hutchv1.Entry
	size   int
}

// walk passes over what is removed while it runs.
func (l *listing) walk(ctx context.Context, directory string, depth uint32) error {
	var children []string
	err := l.who.do(func() (err error) {
		children, err = readNames(directory)
		return err
	})
	if err != nil && !isMissing(err) {
		return explain(err, "list", directory)
	}
	slices.Sort(children)
	for names := range slices.Chunk(children, surveySize) {
		paths := make([]string, len(names))
		for i, name := range names {
			paths[i] = filepath.Join(directory, name)
		}
		glances, err := l.who.survey(paths...)
		if err != nil {
			return explain(err, "list", directory)
		}
		for i := range glances {
			if err := l.add(ctx, &glances[i], depth); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (l *listing) add(ctx context.Context, g *glance, depth uint32) error {
	entry, err := l.who.entryOf(g)
	if isMissing(err) {
		return nil
	} else if err != nil {
		return explain(err, "stat", g.path)
	}
	l.batch = append(l.batch, entry)
	if l.size += proto.Size(entry); l.size >= batchSize {
		err = l.flush()
	}
	if err == nil && depth > 1 && entry.GetType() == hutchv1.FileType_FILE_TYPE_DIRECTORY {
		err = l.walk(ctx, g.path, depth-1)
	}
	return err
}

// readNames takes fewer system calls than os.ReadDir, whose buffer is small.
func readNames(directory string) (names []string, err error) {
	fd, err := open(directory, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer fd.Close()
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	for {
		n, err := unix.Getdents(int(fd), buffer[:])
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

func (l *listing) flush() error {
	if len(l.batch) == 0 {
		return nil
	}
	err := l.stream.Send(&hutchv1.ListDirectoryResponse{Entries: l.batch})
	l.batch, l.size = l.batch[:0], 0
	return err
}
