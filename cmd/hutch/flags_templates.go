package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"

	"hutch/internal/node"
	"hutch/internal/template"
)

type templateFlags struct {
	Cache         imageCacheFlag `embed:""`
	DebianImage   string         `placeholder:"REF" help:"Make the built-in templates from this OCI image of Debian 13, such as debian:13, instead of with mmdebstrap."`
	LocalRegistry []string       `placeholder:"HOST:PORT" help:"Let builds pull from this registry, though its address is private or it speaks plain HTTP."`
}

func (s *server) openTemplates(ctx context.Context) error {
	uploads, err := s.dir.Subdir("uploads")
	if err != nil {
		return err
	}
	version, err := guestVersion()
	if err != nil {
		return err
	}
	flags := s.flags.Templates
	images := s.node.Images(node.ImageConfig{CacheDir: flags.Cache.ImageCache, LocalRegistries: flags.LocalRegistry})
	s.templates, err = template.Open(ctx, template.Config{
		Store: s.store, Control: s.control, Images: images, UploadDir: uploads,
		DebianImage: flags.DebianImage, GuestVersion: version, Progress: showProgress,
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

// guestVersion is a hash of the programs that run in guests.
func guestVersion() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, name := range []string{"hutch-agent", "hutch-interpreter"} {
		// The node reports a program that is missing.
		program, _ := os.ReadFile(filepath.Join(filepath.Dir(self), name))
		hash.Write(program)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
