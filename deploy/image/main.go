// Command image makes Hutch's container image, with no container engine, from
// the tar that ./debian writes and the built programs.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/alecthomas/kong"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

var programs = []string{"hutch", "hutch-engine", "hutch-agent", "hutch-interpreter"}

type command struct {
	Debian   string `required:"" help:"The tar of the system."`
	Programs string `required:"" help:"The directory of the programs."`
	Tag      string `required:"" help:"The image's name."`
	Output   string `required:"" help:"The file to write, which containerd, Docker and Podman can load."`
	Push     bool   `help:"Also send it to the registry that the tag names."`
}

func main() {
	parsed := kong.Parse(&command{})
	parsed.FatalIfErrorf(parsed.Run())
}

func (c *command) Run() error {
	tag, err := name.NewTag(c.Tag)
	if err != nil {
		return err
	}
	image, err := c.assemble()
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(c.Output, tag, image); err != nil || !c.Push {
		return err
	}
	return remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func (c *command) assemble() (v1.Image, error) {
	packed, err := c.packPrograms()
	if err != nil {
		return nil, err
	}
	system, systemErr := tarball.LayerFromFile(c.Debian, tarball.WithCompressedCaching)
	own, ownErr := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }, tarball.WithCompressedCaching)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"hutch"}, Cmd: []string{"serve"},
			Env: []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin"},
		},
	})
	if err := errors.Join(systemErr, ownErr, err); err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, system, own)
}

// packPrograms leaves out times and owners, so the same programs give the same layer.
func (c *command) packPrograms() ([]byte, error) {
	var packed bytes.Buffer
	files := tar.NewWriter(&packed)
	for _, program := range programs {
		content, err := os.ReadFile(filepath.Join(c.Programs, program))
		if err == nil {
			err = files.WriteHeader(&tar.Header{Name: "usr/local/bin/" + program, Mode: 0o755, Size: int64(len(content))})
		}
		if err == nil {
			_, err = files.Write(content)
		}
		if err != nil {
			return nil, err
		}
	}
	err := files.Close()
	return packed.Bytes(), err
}
