package image

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	// maxIndexed is more files than an archive of layers has.
	maxIndexed     = 10_000
	nameAnnotation = "org.opencontainers.image.ref.name"
)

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
	err = t.decompress(ctx, archive, io.Discard, func(plain io.Reader) (err error) {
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
				layers = append(layers, blobName(layer))
			}
			return blobName(document.Config), layers, nil
		}
		if name, err = chooseManifest(document.Manifests); err != nil {
			return "", nil, err
		}
	}
	return "", nil, invalid("the archive's indexes are nested too deeply")
}

func blobName(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }

// chooseManifest finds this machine's image in an index. Signatures and the like
// are passed over, and of one image's variants the first will do, as OCI says.
func chooseManifest(index []v1.Descriptor) (string, error) {
	byImage := map[string]string{}
	for _, m := range slices.Backward(index) {
		isImage := (m.MediaType == "" || m.MediaType.IsImage() || m.MediaType.IsIndex()) && (m.ArtifactType == "" || types.MediaType(m.ArtifactType).IsConfig())
		switch {
		case isImage && m.Platform == nil:
			byImage[blobName(m)] = blobName(m)
		case isImage && m.Platform.Satisfies(platform):
			byImage[m.Annotations[nameAnnotation]] = blobName(m)
		}
	}
	fitting := slices.Compact(slices.Sorted(maps.Values(byImage)))
	if len(fitting) != 1 {
		return "", invalid("the archive must hold one image for %s, and holds %d", platform, len(fitting))
	}
	return fitting[0], nil
}
