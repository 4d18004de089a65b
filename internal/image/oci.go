package image

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	maxJSON   = 4 << 20
	maxLayers = 256
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// A layerSource opens a layer, compressed or not.
type layerSource func() (io.ReadCloser, error)

// applyImage adds the layers of an OCI image, and returns its configuration.
func (t *Tree) applyImage(ctx context.Context, config *v1.ConfigFile, layers []layerSource, progress func(string)) (v1.Config, error) {
	if p := config.Platform(); p != nil && p.Architecture != "" && !p.Satisfies(platform) {
		return v1.Config{}, invalid("it is for %s, and this machine runs %s", p, platform)
	}
	if kind := config.RootFS.Type; kind != "" && kind != "layers" {
		return v1.Config{}, invalid("its root is of the unknown type %.100q", kind)
	}
	if len(layers) > maxLayers {
		return v1.Config{}, invalid("it has more than %d layers", maxLayers)
	}
	for i, open := range layers {
		progress(fmt.Sprintf("Reading layer %d of %d", i+1, len(layers)))
		layer, err := open()
		if err != nil {
			return v1.Config{}, invalid("layer %d: %v", i+1, err)
		}
		sum := sha256.New()
		err = t.decompress(ctx, layer, sum, func(plain io.Reader) error { return t.Apply(plain, OCILayer) })
		_ = layer.Close()
		if err != nil {
			return v1.Config{}, err
		}
		// Nothing else checks a layer that an archive holds uncompressed.
		if want := config.RootFS.DiffIDs; i < len(want) && want[i].Algorithm == "sha256" && want[i].Hex != hex.EncodeToString(sum.Sum(nil)) {
			return v1.Config{}, invalid("layer %d is damaged: its checksum is not %s", i+1, want[i])
		}
	}
	return config.Config, nil
}

// decompress gives use the plain bytes of a stream, and sum all of them. It reads
// to the end, where checksums are verified.
func (t *Tree) decompress(ctx context.Context, stream io.Reader, sum io.Writer, use func(io.Reader) error) error {
	buffered := bufio.NewReaderSize(t.meter(ctx, stream), 1<<20)
	magic, _ := buffered.Peek(6)
	var plain io.Reader = buffered
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		r, err := gzip.NewReader(buffered)
		if err != nil {
			return invalid("%v", err)
		}
		plain = r
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")), isSkippableFrame(magic):
		r, err := zstd.NewReader(buffered, zstd.WithDecoderMaxMemory(256<<20))
		if err != nil {
			return err
		}
		defer r.Close()
		plain = r
	case bytes.HasPrefix(magic, []byte("BZh")):
		plain = bzip2.NewReader(buffered)
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ")):
		return invalid("it is compressed with xz; run unxz on it first")
	case bytes.HasPrefix(magic, []byte("PK\x03\x04")):
		return invalid("it is a zip file, not a tar archive")
	}
	plain = io.TeeReader(t.meter(ctx, plain), sum)
	if err := use(plain); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// isSkippableFrame recognizes the other way that zstd may begin, as pzstd's does.
func isSkippableFrame(magic []byte) bool {
	return len(magic) >= 4 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18"
}

// meter ends a stream when ctx does, or when it is longer than any archive
// within the limits.
func (t *Tree) meter(ctx context.Context, r io.Reader) io.Reader {
	left := t.limits.Bytes + int64(t.limits.Entries)*2048
	return readerFunc(func(p []byte) (int, error) {
		if left < 0 {
			return 0, fmt.Errorf("it is larger than %d MiB", t.limits.Bytes>>20)
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		left -= int64(n)
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// blameInput marks a copy's error as the input's fault, unless it is the host's.
func blameInput(err error, what string) error {
	if _, onHost := errors.AsType[*os.PathError](err); err == nil || onHost {
		return err
	}
	return invalid("reading %s: %v", what, err)
}
