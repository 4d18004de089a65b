package volume

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

const (
	maxDepth   = 10
	maxEntries = 100_000
)

// ListDir implements nodev1.VolumeServiceClient.
func (s *Store) ListDir(_ context.Context, req *nodev1.ListDirRequest) (*nodev1.ListDirResponse, error) {
	if req.GetDepth() < 1 || req.GetDepth() > maxDepth {
		return nil, failure(connect.CodeInvalidArgument, "the depth must be from 1 to %d", maxDepth)
	}
	return with(s, req.GetAt(), func(d *disk, name string) (*nodev1.ListDirResponse, error) {
		l := listing{room: maxEntries}
		err := l.add(d.files, ".", name, req.GetDepth())
		return &nodev1.ListDirResponse{Entries: l.entries}, err
	})
}

type listing struct {
	entries []*nodev1.VolumeEntry
	room    int
}

// add lists the directory name, in a parent whose own name is parentName.
func (l *listing) add(parent *os.Root, parentName, name string, depth int32) error {
	dir, err := parent.OpenRoot(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := l.readNames(dir)
	if err != nil {
		return err
	}
	dirName := path.Join(parentName, name)
	for _, child := range names {
		entry, err := describeIn(dir, dirName, child)
		if err == nil {
			l.entries = append(l.entries, entry)
			if depth > 1 && entry.GetType() == nodev1.VolumeEntry_TYPE_DIRECTORY {
				err = l.add(dir, dirName, child, depth-1)
			}
		}
		// A sandbox may remove or replace it meanwhile.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return err
		}
	}
	return nil
}

func (l *listing) readNames(dir *os.Root) ([]string, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(l.room + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if l.room -= len(names); l.room < 0 {
		return nil, failure(connect.CodeInvalidArgument, "the listing has more than %d entries: list less deep, or from a sandbox", maxEntries)
	}
	slices.Sort(names)
	return names, nil
}
