package main

import (
	"context"

	"hutch/internal/cluster"
	"hutch/internal/control"
	"hutch/internal/datadir"
	"hutch/internal/engine"
	"hutch/internal/gen/nodev1"
	"hutch/internal/node"
	"hutch/internal/template"
)

type templateFlags struct {
	Cache         imageCacheFlag `embed:""`
	DebianImage   string         `placeholder:"REF" help:"Make the built-in templates from this OCI image of Debian 13, such as debian:13, instead of with mmdebstrap."`
	LocalRegistry []string       `placeholder:"HOST:PORT" help:"Let builds pull from this registry, though its address is private or it speaks plain HTTP."`
	BuildCacheMiB uint32         `name:"build-cache-mib" default:"20480" help:"Disk space for the cached steps of template builds."`
}

func (f templateFlags) imageConfig() node.ImageConfig {
	return node.ImageConfig{CacheDir: f.Cache.ImageCache, LocalRegistries: f.LocalRegistry}
}

// imageMakers gives the way to nodes' image services, and the runtime that builds get.
func (s *server) imageMakers() (images func(control.Node) nodev1.ImageServiceClient, runtime string, err error) {
	if !s.clustered() {
		own := s.node.Images(s.flags.Templates.imageConfig())
		return func(control.Node) nodev1.ImageServiceClient { return own }, s.node.Runtime(), nil
	}
	// Nodes are upgraded first, so theirs is the one that came with this program.
	dir, err := programDir()
	if err == nil {
		runtime, err = engine.BuildKey(dir)
	}
	return func(n control.Node) nodev1.ImageServiceClient { return n.(*cluster.Client).Images() }, runtime, err
}

func (s *server) openTemplates(ctx context.Context) error {
	uploads, err := s.dir.Subdir(datadir.Uploads)
	if err != nil {
		return err
	}
	flags := s.flags.Templates
	images, runtime, err := s.imageMakers()
	if err != nil {
		return err
	}
	s.templates, err = template.Open(ctx, template.Config{
		Store: s.store, Control: s.control, Images: images, UploadDir: uploads, Bucket: s.bucket,
		DebianImage: flags.DebianImage, Runtime: runtime, Progress: showProgress,
		DiskReserve: int64(s.flags.Limits.DiskReserveMiB) << 20, CacheBytes: int64(flags.BuildCacheMiB) << 20,
	})
	if err != nil {
		return err
	}
	s.onClose(func() error {
		s.templates.Close()
		return nil
	})
	return nil
}
