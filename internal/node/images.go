package node

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"hutch/internal/blob"
	"hutch/internal/gen/nodev1"
	"hutch/internal/image"
	"hutch/internal/network"
)

// ImageConfig holds the settings for making images.
type ImageConfig struct {
	// CacheDir keeps the images of recipes. Nodes may share it.
	CacheDir string
	// LocalRegistries, each host[:port], are exempt from the blocks on a guest's
	// traffic and may speak plain HTTP.
	LocalRegistries []string
}

// Images makes a node's images, as spec/image.proto describes.
type Images struct {
	node      *Node
	config    ImageConfig
	transport *http.Transport
	// progress has the latest message of each job.
	progress sync.Map
}

var _ nodev1.ImageServiceClient = (*Images)(nil)

// Images gives the node's image service.
func (n *Node) Images(config ImageConfig) *Images {
	dial := func(ctx context.Context, protocol, address string) (net.Conn, error) {
		if image.IsListed(config.LocalRegistries, address) {
			return new(net.Dialer).DialContext(ctx, protocol, address)
		}
		conn, err := n.network.DialPublic(ctx, protocol, address)
		if errors.Is(err, network.ErrBlocked) {
			err = fmt.Errorf("%w (the server's --local-registry allows a registry there)", err)
		}
		return conn, err
	}
	return &Images{node: n, config: config, transport: &http.Transport{
		DialContext: dial, TLSClientConfig: &tls.Config{RootCAs: n.network.RootCAs()},
		TLSHandshakeTimeout: time.Minute, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: time.Minute,
	}}
}

// Runtime names this node's own engine and agent.
func (n *Node) Runtime() string { return n.runtime }

// MakeImage implements nodev1.ImageServiceClient.
func (s *Images) MakeImage(ctx context.Context, req *nodev1.MakeImageRequest) (*nodev1.MakeImageResponse, error) {
	if err := checkID(req.Job); err != nil {
		return nil, err
	}
	defer s.progress.Delete(req.Job)
	s.node.makingImages.Add(1)
	defer s.node.makingImages.Add(-1)
	made, err := s.make(ctx, req, func(message string) { s.progress.Store(req.Job, message) })
	if err == nil && made.Image != "" && s.node.config.Bucket != nil {
		defer s.node.pins.hold(blob.Base{Image: made.Image})()
		s.progress.Store(req.Job, "Storing the image in the bucket")
		err = s.node.blobs.Share(ctx, blob.Images, made.Image)
	}
	return made, imageError(err)
}

func imageError(err error) error {
	if errors.Is(err, image.ErrInvalid) {
		return connect.NewError(connect.CodeInvalidArgument, err)
	}
	return coded(err)
}

func (s *Images) make(ctx context.Context, req *nodev1.MakeImageRequest, progress func(string)) (*nodev1.MakeImageResponse, error) {
	blobs, made := s.node.blobs, &nodev1.MakeImageResponse{}
	if recipe := req.GetRecipe(); recipe != nil {
		file, err := image.Cached(ctx, s.config.CacheDir, image.Recipe{Packages: recipe.Packages, Script: recipe.Script}, progress)
		if err == nil {
			made.Image, err = blobs.LinkImage(file.Path, file.SHA256)
		}
		return made, err
	}
	tree, err := s.newTree()
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	if req.GetRun() != nil {
		r, err := s.node.find(req.GetRun())
		if err != nil {
			return nil, err
		}
		if made.SizeBytes = r.guest.Usage().DiskBytes; made.SizeBytes < req.MinLayerBytes {
			return made, nil
		}
		progress("Reading the sandbox's files")
		if err := s.flatten(ctx, tree, r.guest); err != nil {
			return nil, err
		}
	} else {
		config, err := s.fetch(ctx, tree, req, progress)
		if err != nil {
			return nil, err
		}
		if err := tree.Prepare(); err != nil {
			return nil, err
		}
		made.Env = config.Env
	}
	progress("Writing the image")
	file, err := tree.WriteFile(blobs.TempDir())
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Path)
	made.SizeBytes = file.Size
	made.Image, err = blobs.LinkImage(file.Path, file.SHA256)
	return made, err
}

// newTree keeps an image from filling the disk, where its content lies twice
// while it is made.
func (s *Images) newTree() (*image.Tree, error) {
	dir, limits := s.node.blobs.TempDir(), image.DefaultLimits
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return nil, err
	}
	limits.Bytes = min(limits.Bytes, max(0, int64(disk.Bavail)*disk.Bsize-s.node.config.DiskReserve)/2)
	return image.NewTree(dir, limits)
}

func (s *Images) fetch(ctx context.Context, tree *image.Tree, req *nodev1.MakeImageRequest, progress func(string)) (v1.Config, error) {
	if !req.GetArchive() {
		return tree.Pull(ctx, s.remote(req.GetRegistry()), progress)
	}
	archive, err := os.Open(s.stagedPath(req.Job))
	if err != nil {
		return v1.Config{}, err
	}
	defer archive.Close()
	defer os.Remove(archive.Name())
	return tree.Import(ctx, archive, progress)
}

// flatten lays a guest's writable layer over its image.
func (s *Images) flatten(ctx context.Context, tree *image.Tree, g *guest) error {
	base, err := s.node.blobs.Path(blob.Images, g.base.Image)
	if err != nil {
		return err
	}
	if err := tree.Load(base); err != nil {
		return err
	}
	// A pipe, so that the tree's limits bound what the guest may write.
	layer, to, err := os.Pipe()
	if err != nil {
		return err
	}
	exported := make(chan error, 1)
	go func() { exported <- g.Export(ctx, to) }()
	err = tree.Apply(bufio.NewReaderSize(layer, 1<<20), image.OverlayLayer)
	// If the reader gave up, the export fails only for that.
	if err := cmp.Or(err, layer.Close(), <-exported); err != nil {
		return err
	}
	return tree.KeepTmp()
}

func (s *Images) remote(source *nodev1.RegistryImage) image.Remote {
	return image.Remote{
		Reference: source.GetReference(), Username: source.GetUsername(), Password: source.GetPassword(),
		AWSRegion: source.GetAwsRegion(), Transport: s.transport, PlainHosts: s.config.LocalRegistries,
	}
}

// ImageProgress implements nodev1.ImageServiceClient.
func (s *Images) ImageProgress(_ context.Context, req *nodev1.ImageProgressRequest) (*nodev1.ImageProgressResponse, error) {
	stored, _ := s.progress.Load(req.Job)
	message, _ := stored.(string)
	return &nodev1.ImageProgressResponse{Message: message}, nil
}

// ResolveImage implements nodev1.ImageServiceClient.
func (s *Images) ResolveImage(ctx context.Context, req *nodev1.ResolveImageRequest) (*nodev1.ResolveImageResponse, error) {
	reference, err := s.remote(req.Registry).Resolve(ctx)
	return &nodev1.ResolveImageResponse{Reference: reference}, imageError(err)
}

func (s *Images) stagedPath(job string) string {
	return filepath.Join(s.node.blobs.TempDir(), "staged-"+job)
}

// StageArchive implements nodev1.ImageServiceClient.
func (s *Images) StageArchive(_ context.Context, req *nodev1.StageArchiveRequest) (*nodev1.StageArchiveResponse, error) {
	if err := checkID(req.Job); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.stagedPath(req.Job), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, coded(err)
	}
	_, err = file.WriteAt(req.Data, req.Offset)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
	}
	return &nodev1.StageArchiveResponse{}, coded(err)
}
