// Package backup copies all that an installation keeps into one archive, and back.
// It reads through control and the nodes, so one machine and a cluster give the
// same archive, and either can be restored from it.
//
// An archive is a tar, compressed with Zstandard, whose checksum covers all of it:
//
//	backup.json                 the format and the keys; always first
//	volumes/ID/size             an empty entry; the image's size is in its PAX record
//	volumes/ID/OFFSET           the pieces of the image that are not holes
//	blobs/SHELF/KEY[/NAME]      states, images and engine builds; a pack that states
//	                            share is there once, and then as hard links
//	store/hutch.db              the records, as SQLite, with every sandbox paused
//	end                         always last
package backup

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"

	"hutch/internal/store"
)

// format is raised by any change that an older restore would misread.
const format = 1

const (
	headEntry     = "backup.json"
	databaseEntry = "store/hutch.db"
	endEntry      = "end"
	volumesArea   = "volumes"
	blobsArea     = "blobs"
	sizeEntry     = "size"
	sizeRecord    = "HUTCH.size"
)

// Head is the first entry of an archive.
type Head struct {
	Format    int       `json:"format"`
	Time      time.Time `json:"time"`
	MasterKey []byte    `json:"master_key"`
	APIKey    string    `json:"api_key"`
}

// Seal writes an archive of the keys and of the entries that Write gave. The keys
// join here, so that they never cross the server's port.
func Seal(archive io.Writer, masterKey [32]byte, apiKey string, entries io.Reader) error {
	head, err := json.Marshal(Head{Format: format, Time: time.Now().UTC(), MasterKey: masterKey[:], APIKey: apiKey}) //nolint:gosec // A backup holds the keys.
	if err != nil {
		return err
	}
	compressed, err := zstd.NewWriter(archive, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(true))
	if err != nil {
		return err
	}
	files := tar.NewWriter(compressed)
	if err = errors.Join(addBytes(files, headEntry, head), files.Flush()); err == nil {
		_, err = io.Copy(compressed, entries)
	}
	return errors.Join(err, compressed.Close())
}

func header(name string, size, mode int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: mode, ModTime: time.Now()}
}

func addBytes(files *tar.Writer, name string, data []byte) error {
	if err := files.WriteHeader(header(name, int64(len(data)), 0o600)); err != nil {
		return err
	}
	_, err := files.Write(data)
	return err
}

func describe(c store.Contents) string {
	return fmt.Sprintf("sandboxes: %d, templates and snapshots: %d, volumes: %d", c.Sandboxes, c.Templates, c.Volumes)
}
