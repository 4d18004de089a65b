package backup

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"

	"hutch/internal/blob"
	"hutch/internal/control"
	"hutch/internal/gen/nodev1"
	"hutch/internal/store"
)

// referredTo lists the blobs that records name. States name more.
func referredTo(ctx context.Context, records *store.Store) (blobs []*nodev1.Blob, err error) {
	states, statesErr := records.States(ctx)
	for _, key := range states {
		blobs = append(blobs, &nodev1.Blob{Shelf: string(blob.States), Key: key})
	}
	images, err := records.UsedImages(ctx)
	for _, key := range images {
		blobs = append(blobs, &nodev1.Blob{Shelf: string(blob.Images), Key: key})
	}
	return blobs, errors.Join(statesErr, err)
}

// blobWriter adds each blob, and each shared file, once.
type blobWriter struct {
	files *tar.Writer
	node  control.Node
	added map[string]bool
	// shared has the entry of each file that has an identity.
	shared map[string]string
}

func (w *writer) addBlobs(ctx context.Context) error {
	if err := w.records.DropPassing(ctx, "the build was under way when the backup was made"); err != nil {
		return err
	}
	blobs, err := referredTo(ctx, w.records)
	if err != nil || len(blobs) == 0 {
		return err
	}
	node, err := w.Control.AnyNode()
	if err != nil {
		return err
	}
	bw := blobWriter{files: w.files, node: node, added: map[string]bool{}, shared: map[string]string{}}
	for _, b := range blobs {
		if err := bw.add(ctx, b); err != nil {
			user, _ := w.records.UserOf(context.WithoutCancel(ctx), b.GetKey())
			return fmt.Errorf("%s: %w", user, err)
		}
	}
	return nil
}

func (w blobWriter) add(ctx context.Context, b *nodev1.Blob) error {
	top := path.Join(blobsArea, b.GetShelf(), b.GetKey())
	if w.added[top] {
		return nil
	}
	w.added[top] = true
	described, err := w.node.DescribeBlob(ctx, b)
	if err != nil {
		return err
	}
	for _, file := range described.GetFiles() {
		if err := w.addFile(ctx, b, file, path.Join(top, file.GetName())); err != nil {
			return err
		}
	}
	for _, needed := range described.GetNeeds() {
		if err := w.add(ctx, needed); err != nil {
			return err
		}
	}
	return nil
}

func (w blobWriter) addFile(ctx context.Context, b *nodev1.Blob, file *nodev1.BlobFile, name string) error {
	if first, ok := w.shared[file.GetIdentity()]; ok {
		return w.files.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: first})
	} else if file.GetIdentity() != "" {
		w.shared[file.GetIdentity()] = name
	}
	if err := w.files.WriteHeader(header(name, file.GetSize(), int64(file.GetMode()))); err != nil {
		return err
	}
	content, sum := io.Writer(w.files), sha256.New()
	isImage := blob.Shelf(b.GetShelf()) == blob.Images
	if isImage {
		content = io.MultiWriter(content, sum)
	}
	for offset := int64(0); offset < file.GetSize(); {
		piece, err := w.node.ReadBlob(ctx, &nodev1.ReadBlobRequest{Blob: b, Name: file.GetName(), Offset: offset})
		if err != nil {
			return err
		}
		if len(piece.GetData()) == 0 {
			return fmt.Errorf("%s ends early", name)
		}
		if _, err := content.Write(piece.GetData()); err != nil {
			return err
		}
		offset += int64(len(piece.GetData()))
	}
	if isImage && hex.EncodeToString(sum.Sum(nil)) != b.GetKey() {
		return fmt.Errorf("the image %s is damaged: it does not match its hash", b.GetKey())
	}
	return nil
}
