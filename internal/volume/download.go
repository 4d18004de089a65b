package volume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

const pieceBytes = 1 << 20

// ReadFile implements nodev1.VolumeServiceClient.
func (s *Store) ReadFile(_ context.Context, req *nodev1.ReadFileRequest) (*nodev1.ReadFileResponse, error) {
	return with(s, req.GetAt(), func(d *disk, name string) (*nodev1.ReadFileResponse, error) {
		file, err := d.openPath(name, os.O_RDONLY)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		before, err := file.Stat()
		if err != nil {
			return nil, err
		}
		if before.IsDir() {
			return nil, syscall.EISDIR
		}
		piece := &nodev1.ReadFileResponse{Size: before.Size(), Version: versionOf(before)}
		piece.Data = make([]byte, max(0, min(pieceBytes, before.Size()-req.GetOffset())))
		n, err := file.ReadAt(piece.Data, req.GetOffset())
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		after, err := file.Stat()
		if err != nil {
			return nil, err
		}
		if n < len(piece.Data) || versionOf(after) != piece.Version || req.GetVersion() != "" && req.GetVersion() != piece.Version {
			return nil, failure(connect.CodeAborted, "%q changed while it was read", req.GetAt().GetPath())
		}
		return piece, nil
	})
}

// versionOf leaves out the time of change, which a lock moves too.
func versionOf(info fs.FileInfo) string {
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}
