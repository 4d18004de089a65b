package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"connectrpc.com/connect"

	"hutch/internal/blob"
	"hutch/internal/gen/nodev1"
)

const blobPiece = 1 << 20

func (n *Node) exportPath(ctx context.Context, b *nodev1.Blob) (string, error) {
	shelf := blob.Shelf(b.GetShelf())
	if !slices.Contains([]blob.Shelf{blob.Images, blob.Runtimes, blob.States}, shelf) {
		return "", failure(connect.CodeInvalidArgument, "%q is not a shelf", shelf)
	}
	if err := n.blobs.Fetch(ctx, shelf, b.GetKey()); err != nil {
		return "", err
	}
	return n.blobs.Path(shelf, b.GetKey())
}

// DescribeBlob implements nodev1.NodeServiceClient.
func (n *Node) DescribeBlob(ctx context.Context, req *nodev1.Blob) (*nodev1.DescribeBlobResponse, error) {
	top, err := n.exportPath(ctx, req)
	if err != nil {
		return nil, coded(err)
	}
	described := &nodev1.DescribeBlobResponse{}
	identities := map[string]string{}
	if blob.Shelf(req.GetShelf()) == blob.States {
		state, err := blob.ReadState(top)
		if err == nil {
			err = state.Verify()
		}
		if err != nil {
			return nil, coded(err)
		}
		described.Needs = []*nodev1.Blob{{Shelf: string(blob.Images), Key: state.Image}, {Shelf: string(blob.Runtimes), Key: state.Runtime}}
		for _, file := range state.Files {
			if file.IsCommon() {
				identities[file.Name] = fmt.Sprint(file)
			}
		}
	}
	return described, coded(filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if blob.Shelf(req.GetShelf()) == blob.Runtimes && !slices.Contains(blob.RuntimeFiles, entry.Name()) {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		name := path[min(len(path), len(top)+1):]
		described.Files = append(described.Files, &nodev1.BlobFile{
			Name: name, Size: info.Size(), Mode: uint32(info.Mode().Perm()), Identity: identities[name],
		})
		return nil
	}))
}

// ReadBlob implements nodev1.NodeServiceClient.
func (n *Node) ReadBlob(ctx context.Context, req *nodev1.ReadBlobRequest) (*nodev1.ReadBlobResponse, error) {
	top, err := n.exportPath(ctx, req.GetBlob())
	if err != nil {
		return nil, coded(err)
	}
	if req.GetName() != "" && !filepath.IsLocal(req.GetName()) {
		return nil, failure(connect.CodeInvalidArgument, "%q is not a file of a blob", req.GetName())
	}
	file, err := os.Open(filepath.Join(top, req.GetName()))
	if err != nil {
		return nil, coded(err)
	}
	defer file.Close()
	data := make([]byte, blobPiece)
	count, err := file.ReadAt(data, req.GetOffset())
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return &nodev1.ReadBlobResponse{Data: data[:count]}, coded(err)
}
