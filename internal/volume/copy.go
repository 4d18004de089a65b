package volume

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/gen/nodev1"
)

// FIFREEZE and FITHAW of linux/fs.h.
const (
	freezeRequest = 0xC0045877
	thawRequest   = 0xC0045878
)

const (
	imagePiece   = 1 << 20
	copyPatience = 10 * time.Minute
)

// imageCopy is a file with no name, so a crash leaves nothing of it.
type imageCopy struct {
	file   *os.File
	size   int64
	expiry *time.Timer
}

// ReadImage implements nodev1.VolumeServiceClient.
func (s *Store) ReadImage(_ context.Context, req *nodev1.ReadImageRequest) (*nodev1.ReadImageResponse, error) {
	id := req.GetCopyId()
	if id == "" {
		c, err := s.copyImage(req.GetVolumeId())
		if err != nil {
			return nil, err
		}
		id = rand.Text()
		c.expiry = time.AfterFunc(copyPatience, func() {
			s.copies.Delete(id)
			c.file.Close()
		})
		s.copies.Store(id, c)
	}
	found, ok := s.copies.Load(id)
	if !ok {
		return nil, failure(connect.CodeAborted, "the copy of volume %s has ended", req.GetVolumeId())
	}
	c := found.(*imageCopy)
	c.expiry.Reset(copyPatience)
	start, end, err := nextData(c.file, req.GetOffset())
	if err != nil {
		return nil, hostError(err)
	}
	piece := &nodev1.ReadImageResponse{CopyId: id, Size: c.size, Offset: start, Data: make([]byte, min(end-start, imagePiece))}
	if start == end {
		c.expiry.Reset(0)
		return piece, nil
	}
	_, err = c.file.ReadAt(piece.GetData(), start)
	return piece, hostError(err)
}

// copyImage makes the copy on the image's own disk, so that writers wait for
// nothing slower. XFS and Btrfs share the blocks, and take next to no time.
func (s *Store) copyImage(id string) (*imageCopy, error) {
	d, err := s.acquire(id)
	if err != nil {
		return nil, err
	}
	defer d.release()
	path, _ := s.imagePath(id)
	image, err := os.Open(path)
	if err != nil {
		return nil, hostError(err)
	}
	defer image.Close()
	// Network file systems have no O_TMPFILE.
	file, err := os.CreateTemp(s.config.Dir, ".copy")
	if err != nil {
		return nil, hostError(err)
	}
	var stat unix.Stat_t
	err = errors.Join(os.Remove(file.Name()), d.whileFrozen(func() error {
		if err := unix.Fstat(int(image.Fd()), &stat); err != nil || unix.IoctlFileClone(int(file.Fd()), int(image.Fd())) == nil {
			return err
		}
		if err := s.checkHostRoom(stat.Blocks * 512); err != nil {
			return err
		}
		return copyData(file, image)
	}))
	if err != nil {
		file.Close()
		return nil, hostError(err)
	}
	return &imageCopy{file: file, size: stat.Size}, nil
}

// whileFrozen runs do while the image is complete and nothing changes it.
func (d *disk) whileFrozen(do func() error) error {
	d.freezing.Lock()
	defer d.freezing.Unlock()
	root, err := os.Open(fdPath(d.mounted))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unix.IoctlSetInt(int(root.Fd()), freezeRequest, 0); err != nil {
		return fmt.Errorf("freezing volume %s: %w", d.id, err)
	}
	return errors.Join(do(), unix.IoctlSetInt(int(root.Fd()), thawRequest, 0))
}

// thaw does nothing to a mount that is not frozen.
func thaw(mount string) {
	if root, err := os.Open(mount); err == nil {
		_ = unix.IoctlSetInt(int(root.Fd()), thawRequest, 0)
		root.Close()
	}
}

// nextData finds the first stretch from an offset on that is no hole. It is
// empty if there is none.
func nextData(file *os.File, offset int64) (start, end int64, err error) {
	if start, err = file.Seek(offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
		return offset, offset, nil
	} else if err != nil {
		return 0, 0, err
	}
	end, err = file.Seek(start, unix.SEEK_HOLE)
	return start, end, err
}

func copyData(to, from *os.File) error {
	for offset := int64(0); ; {
		start, end, err := nextData(from, offset)
		if err != nil || start == end {
			return err
		}
		if _, err := io.CopyBuffer(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start), make([]byte, min(end-start, imagePiece))); err != nil {
			return err
		}
		offset = end
	}
}
