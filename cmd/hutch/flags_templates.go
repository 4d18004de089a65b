package main

import (
	"context"

	"hutch/internal/datadir"
	"hutch/internal/node"
	"hutch/internal/template"
)

type templateFlags struct {
	Cache         imageCacheFlag `embed:""`
	DebianImage   string         `placeholder:"REF" help:"Make the built-in templates from this OCI image of Debian 13, such as debian:13, instead of with mmdebstrap."`
	LocalRegistry []string       `placeholder:"HOST:PORT" help:"Let builds pull from this registry, though its address is private or it speaks plain HTTP."`
	BuildCacheMiB uint32         `name:"build-cache-mib" default:"20480" help:"Disk space for the cached steps of template builds."`
}

func (s *server) openTemplates(ctx context.Context) error {
	uploads, err := s.dir.Subdir(datadir.Uploads)
	if err != nil {
		return err
	}
	flags := s.flags.Templates
	images := s.node.Images(node.ImageConfig{CacheDir: flags.Cache.ImageCache, LocalRegistries: flags.LocalRegistry})
	s.templates, err = template.Open(ctx, template.Config{
		Store: s.store, Control: s.control, Images: images, UploadDir: uploads,
		DebianImage: flags.DebianImage, Runtime: s.node.Runtime(), Progress: showProgress,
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
