// Package volume keeps a node's volumes and serves their content, as
// spec/volume.proto describes. Who owns a volume, and whether it is in use, is
// control's business.
//
// A volume is one sparse ext4 image, so its size binds every writer. It is
// mounted only while it is used: once for each guest, and once, at no path, for
// this process. The kernel counts those mounts, and frees the loop device after
// the last.
//
// Invariant: an image is on one loop device at most, on any machine, because the
// device holds an exclusive lock on the image.
package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"hutch/internal/gen/nodev1"
)

// The directories at the top of a volume. Package volumefs knows them too.
const (
	filesArea = "files"
	// scratchArea holds files for the moment that they need a name.
	scratchArea = "scratch"
)

// E2B's defaults, which let every account of every sandbox share a file.
const (
	defaultOwner    = 9090
	defaultFileMode = 0o666
	defaultDirMode  = 0o777
)

// Config holds the settings of a Store.
type Config struct {
	// Dir holds the images. It may be a file system that other nodes share.
	Dir string
	// MountDir holds the guests' shelves. It is this node's alone.
	MountDir string
	// SizeBytes is the size of a new volume.
	SizeBytes int64
	// ReserveBytes of Dir's disk are not for volumes.
	ReserveBytes int64
}

// Store is safe for concurrent use.
type Store struct {
	config Config

	mu      sync.Mutex
	disks   map[string]*disk
	uploads map[string]*upload
	// copies holds each imageCopy by its id.
	copies sync.Map

	// shelved has the path of each mount on a shelf, and following the id of each
	// volume that followHost is fitting.
	shelved, following sync.Map
	fitting            singleflight.Group
	// owed is the sum of usage.owed over the volumes on shelves.
	owed       atomic.Int64
	stop       context.CancelFunc
	background sync.WaitGroup
}

var _ nodev1.VolumeServiceClient = (*Store)(nil)

// Open takes over the shelves that an earlier process left.
func Open(config Config) (*Store, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := mountShelves(config.MountDir); err != nil {
		return nil, fmt.Errorf("mounting %s: %w", config.MountDir, err)
	}
	if err := syncPath(filepath.Dir(config.Dir)); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{config: config, disks: map[string]*disk{}, uploads: map[string]*upload{}, stop: stop}
	s.adoptShelves()
	s.background.Go(func() { s.followHost(ctx) })
	return s, nil
}

// CheckHost says what to do if this machine cannot keep volumes. It mounts
// scratch for a moment.
func CheckHost(scratch string) error {
	if _, err := exec.LookPath("mke2fs"); err != nil {
		return errors.New("making a volume needs mke2fs: install e2fsprogs")
	}
	if err := mountShelves(scratch); err != nil {
		return fmt.Errorf("mounting %s: %w", scratch, err)
	}
	control, err := openLoopControl(scratch)
	if err == nil {
		err = control.Close()
	}
	return errors.Join(err, unmount(scratch))
}

// Close lets go of every volume. With keepShelves, guests keep theirs.
func (s *Store) Close(keepShelves bool) error {
	s.stop()
	s.background.Wait()
	s.abortUploads()
	s.closeDisks()
	if keepShelves {
		return nil
	}
	return unmount(s.config.MountDir)
}

const imageSuffix = ".ext4"

var validID = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

func (s *Store) imagePath(id string) (string, error) {
	if !validID.MatchString(id) {
		return "", errNoVolume(id)
	}
	return filepath.Join(s.config.Dir, id+imageSuffix), nil
}

// unfinished names the directory in which an image is made.
func unfinished(image string) string { return image + ".new" }

// CreateVolume implements nodev1.VolumeServiceClient.
func (s *Store) CreateVolume(ctx context.Context, req *nodev1.CreateVolumeRequest) (*nodev1.CreateVolumeResponse, error) {
	image, err := s.imagePath(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	if _, err = os.Stat(image); errors.Is(err, fs.ErrNotExist) {
		err = s.makeImage(ctx, image)
	}
	if err != nil {
		return nil, hostError(err)
	}
	// A machine that cannot mount it should say so now.
	d, err := s.acquire(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	d.release()
	return &nodev1.CreateVolumeResponse{}, nil
}

func (s *Store) makeImage(ctx context.Context, image string) error {
	if err := s.checkHostRoom(0); err != nil {
		return err
	}
	work := unfinished(image)
	defer os.RemoveAll(work)
	tree, made := filepath.Join(work, "tree"), filepath.Join(work, "image")
	files := filepath.Join(tree, filesArea)
	err := errors.Join(
		os.MkdirAll(filepath.Join(tree, scratchArea), 0o700),
		os.MkdirAll(files, 0o700),
		os.Chmod(files, defaultDirMode),
		os.Chown(files, defaultOwner, defaultOwner),
		os.WriteFile(made, nil, 0o600),
		os.Truncate(made, s.config.SizeBytes),
	)
	if err != nil {
		return err
	}
	// The features are named in full, so that an image does not depend on the
	// machine that made it. Inodes of 256 bytes have room for a time of birth.
	const features = "none,has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize," +
		"sparse_super,sparse_super2,large_file,filetype,dir_index,ext_attr"
	mkfs := exec.CommandContext(ctx, "mke2fs", "-q", "-t", "ext4", "-O", features, "-b", "4096", "-I", "256", "-i", "8192", "-m", "0",
		"-E", "lazy_journal_init=1,packed_meta_blocks=1,no_copy_xattrs", "-d", tree, made)
	if output, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("mke2fs, of e2fsprogs: %w: %s", err, output)
	}
	// Unlike a rename, a link replaces nothing.
	if err := os.Link(made, image); err != nil {
		return err
	}
	return errors.Join(syncPath(image), syncPath(s.config.Dir))
}

// DeleteVolume implements nodev1.VolumeServiceClient.
func (s *Store) DeleteVolume(_ context.Context, req *nodev1.DeleteVolumeRequest) (*nodev1.DeleteVolumeResponse, error) {
	image, err := s.imagePath(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.RemoveAll(unfinished(image)), os.RemoveAll(image), syncPath(s.config.Dir))
	s.forget(req.GetVolumeId())
	return &nodev1.DeleteVolumeResponse{}, hostError(err)
}

// checkHostRoom keeps an image from meeting a full disk, where it would lose writes.
func (s *Store) checkHostRoom(need int64) error {
	room, err := s.hostRoom()
	if err == nil && room < need {
		return errHostFull
	}
	return err
}

// hostRoom is negative once the disk is into its reserve.
func (s *Store) hostRoom() (int64, error) {
	var space unix.Statfs_t
	err := unix.Statfs(s.config.Dir, &space)
	return int64(space.Bavail)*space.Bsize - s.config.ReserveBytes, err
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
