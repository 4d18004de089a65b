package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"hutch/internal/datadir"
)

// ErrDamaged marks an archive that is not as it was written.
var ErrDamaged = errors.New("the backup is damaged or cut short")

const (
	maxHead   = 1 << 16
	maxWindow = 128 << 20
)

// The node's part of a data directory.
var (
	blobsDir   = path.Join(datadir.Node, blobsArea)
	volumesDir = path.Join(datadir.Node, volumesArea)
)

func imageName(volume string) string { return volume + ".ext4" }

func damaged(cause any) error { return fmt.Errorf("%w: %v", ErrDamaged, cause) }

// checked tells a failure to read the archive from a failure to write its content.
type checked struct{ io.Reader }

func (c checked) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

// unpack lays out an archive in a data directory and a directory for volumes.
func unpack(ctx context.Context, archive io.Reader, data, volumes *os.Root) (*Head, error) {
	plain, err := zstd.NewReader(archive, zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	files := tar.NewReader(plain)
	head, err := readHead(files)
	if err != nil {
		return nil, err
	}
	for {
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		entry, err := files.Next()
		if err != nil {
			return nil, damaged(err)
		}
		switch area, rest, _ := strings.Cut(entry.Name, "/"); {
		case entry.Name == endEntry:
			// The checksum comes last.
			_, err := io.Copy(io.Discard, checked{plain})
			return head, err
		case entry.Name == databaseEntry:
			err = unpackFile(data, entry.Name, entry, checked{files})
		case isBlob(entry.Name):
			err = unpackFile(data, path.Join(datadir.Node, entry.Name), entry, checked{files})
		case area == volumesArea && fs.ValidPath(rest):
			err = unpackPiece(volumes, rest, entry, checked{files})
		default:
			err = damaged(fmt.Sprintf("it holds %.100q", entry.Name))
		}
		if err != nil {
			return nil, err
		}
	}
}

func readHead(files *tar.Reader) (*Head, error) {
	var head Head
	if entry, err := files.Next(); err != nil || entry.Name != headEntry || json.NewDecoder(io.LimitReader(files, maxHead)).Decode(&head) != nil {
		return nil, errors.Join(errors.New("this is not a backup of Hutch, or its beginning is damaged"), err)
	}
	if head.Format > format {
		return nil, fmt.Errorf("the backup has format %d, and this hutch reads only up to %d: use the newer version that wrote it", head.Format, format)
	}
	if len(head.MasterKey) != 32 {
		return nil, damaged("it has no master key")
	}
	return &head, nil
}

func isBlob(name string) bool { return fs.ValidPath(name) && strings.HasPrefix(name, blobsArea+"/") }

func unpackFile(root *os.Root, name string, entry *tar.Header, content io.Reader) error {
	// Only the blobs' own directories are open to all: an engine runs from one.
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if entry.Typeflag == tar.TypeLink && isBlob(entry.Linkname) {
		return root.Link(path.Join(datadir.Node, entry.Linkname), name)
	} else if entry.Typeflag != tar.TypeReg {
		return damaged(fmt.Sprintf("%.100q is not a file", entry.Name))
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, min(entry.Size+1, 1<<20)))
	return errors.Join(err, file.Chmod(entry.FileInfo().Mode().Perm()), file.Close())
}

func unpackPiece(root *os.Root, name string, entry *tar.Header, content io.Reader) error {
	volume, piece, _ := strings.Cut(name, "/")
	flags := os.O_WRONLY
	isSize := piece == sizeEntry
	if isSize {
		piece, flags = entry.PAXRecords[sizeRecord], flags|os.O_CREATE|os.O_EXCL
	}
	number, err := strconv.ParseInt(piece, 10, 64)
	if err != nil || entry.Size > 1<<20 {
		return damaged(fmt.Sprintf("it holds %.100q", entry.Name))
	}
	data := make([]byte, entry.Size)
	if _, err := io.ReadFull(content, data); err != nil {
		return err
	}
	file, err := root.OpenFile(imageName(volume), flags, 0o600)
	if err != nil {
		return err
	}
	if isSize {
		err = file.Truncate(number)
	} else if bytes.Count(data, []byte{0}) < len(data) {
		// Some file systems report no holes, so their zeros are in the archive.
		_, err = file.WriteAt(data, number)
	}
	return errors.Join(err, file.Close())
}
