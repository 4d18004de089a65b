package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	maxJSON   = 4 << 20
	maxLayers = 256
	// maxIndexed is more files than an archive of layers has.
	maxIndexed = 10_000
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// A layerSource opens a layer, compressed or not.
type layerSource func() (io.ReadCloser, error)

// applyImage adds the layers of an OCI image, and returns its configuration.
func (t *Tree) applyImage(ctx context.Context, config *v1.ConfigFile, layers []layerSource, progress func(string)) (v1.Config, error) {
	if p := config.Platform(); p != nil && p.Architecture != "" && !p.Satisfies(platform) {
		return v1.Config{}, invalid("it is for %s, and this machine runs %s", p, platform)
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
		err = t.decompress(ctx, layer, func(plain io.Reader) error { return t.Apply(plain, OCILayer) })
		_ = layer.Close()
		if err != nil {
			return v1.Config{}, err
		}
	}
	return config.Config, nil
}

// decompress gives use the plain bytes of a stream. It then reads to the end,
// where checksums are verified.
func (t *Tree) decompress(ctx context.Context, stream io.Reader, use func(io.Reader) error) error {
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
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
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
	plain = t.meter(ctx, plain)
	if err := use(plain); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return invalid("%v", err)
	}
	return nil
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

// Import adds an archive, compressed or not: one from `docker save`, one in the
// OCI layout, or one of a root directory.
func (t *Tree) Import(ctx context.Context, archive io.Reader, progress func(string)) (v1.Config, error) {
	progress("Reading the archive")
	// Its table of contents may come last, so it has to lie in a file.
	file, err := os.CreateTemp(path.Dir(t.spool.Name()), "archive")
	if err != nil {
		return v1.Config{}, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return v1.Config{}, err
	}
	var size int64
	err = t.decompress(ctx, archive, func(plain io.Reader) (err error) {
		size, err = io.Copy(file, plain)
		return blameInput(err, "the archive")
	})
	if err != nil {
		return v1.Config{}, err
	}
	files := indexArchive(io.NewSectionReader(file, 0, size))
	configName, layerNames, err := files.manifest()
	if err != nil {
		return v1.Config{}, err
	}
	if configName == "" {
		return v1.Config{}, t.Apply(bufio.NewReaderSize(t.meter(ctx, io.NewSectionReader(file, 0, size)), 1<<20), OCILayer)
	}
	var config v1.ConfigFile
	if err := files.decode(configName, &config); err != nil {
		return v1.Config{}, err
	}
	var layers []layerSource
	for _, name := range layerNames {
		layers = append(layers, func() (io.ReadCloser, error) { return files.open(name) })
	}
	return t.applyImage(ctx, &config, layers, progress)
}

// blameInput marks a copy's error as the input's fault, unless it is the host's.
func blameInput(err error, what string) error {
	if _, onHost := errors.AsType[*os.PathError](err); err == nil || onHost {
		return err
	}
	return invalid("reading %s: %v", what, err)
}

// archiveFiles holds the first files of an archive, by name.
type archiveFiles map[string]*io.SectionReader

func indexArchive(archive *io.SectionReader) archiveFiles {
	files, links := archiveFiles{}, map[string]string{}
	entries := tar.NewReader(archive)
	for range maxIndexed {
		h, err := entries.Next()
		if err != nil {
			break
		}
		if len(h.Name)+len(h.Linkname) > maxPath {
			continue
		}
		switch name := path.Join("/", h.Name); h.Typeflag {
		case tar.TypeReg:
			offset, _ := archive.Seek(0, io.SeekCurrent)
			files[name] = io.NewSectionReader(archive, offset, h.Size)
		case tar.TypeSymlink: // how Docker stores a repeated layer
			links[name] = path.Join(path.Dir(name), h.Linkname)
		}
	}
	for name, target := range links {
		if links[target] == "" {
			files[name] = files[target]
		}
	}
	return files
}

func (f archiveFiles) open(name string) (io.ReadCloser, error) {
	file := f[path.Join("/", name)]
	if file == nil {
		return nil, fmt.Errorf("the archive lacks %q", name)
	}
	return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil
}

func (f archiveFiles) decode(name string, v any) error {
	file, err := f.open(name)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(file, maxJSON)).Decode(v)
	}
	if err != nil {
		return invalid("reading %q: %v", name, err)
	}
	return nil
}

// manifest names the image's configuration and layers, or nothing if the
// archive is of a root directory.
func (f archiveFiles) manifest() (config string, layers []string, err error) {
	var saved []struct {
		Config string
		Layers []string
	}
	if f.decode("manifest.json", &saved) == nil && len(saved) > 0 && saved[0].Config != "" {
		if len(saved) > 1 {
			return "", nil, invalid("the archive holds %d images; save only one", len(saved))
		}
		return saved[0].Config, saved[0].Layers, nil
	}
	if f["/oci-layout"] == nil {
		return "", nil, nil
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	name := "index.json"
	for range 4 {
		var document struct {
			Manifests, Layers []v1.Descriptor
			Config            v1.Descriptor
		}
		if err := f.decode(name, &document); err != nil {
			return "", nil, err
		}
		if document.Config.Digest.Hex != "" {
			for _, layer := range document.Layers {
				layers = append(layers, blob(layer))
			}
			return blob(document.Config), layers, nil
		}
		fitting := map[string]bool{}
		for _, m := range document.Manifests {
			if m.Platform == nil || m.Platform.Satisfies(platform) {
				name = blob(m)
				fitting[name] = true
			}
		}
		if len(fitting) != 1 {
			return "", nil, invalid("the archive must hold one image for %s, and holds %d", platform, len(fitting))
		}
	}
	return "", nil, invalid("the archive's indexes are nested too deeply")
}
