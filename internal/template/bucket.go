package template

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"hutch/internal/blob"
	"hutch/internal/sandbox"
)

// uploadsInBucket lets one control instance build from what another was sent.
// Local files only pass through.
type uploadsInBucket struct {
	bucket  *blob.Bucket
	scratch string
}

const uploadsDir = "uploads"

func (u uploadsInBucket) renew(ctx context.Context, name string) (bool, error) {
	object, err := u.bucket.Stat(ctx, uploadsDir+"/"+name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	// An object cannot be touched, so one that may expire during a build is sent again.
	return time.Since(object.Stored) < keepUnused-2*buildTimeout, bucketError(err)
}

func (u uploadsInBucket) keep(ctx context.Context, name, path string) error {
	return bucketError(u.bucket.Upload(ctx, uploadsDir+"/"+name, path))
}

func (u uploadsInBucket) open(ctx context.Context, name string) (*os.File, error) {
	object, err := u.bucket.Stat(ctx, uploadsDir+"/"+name)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(u.scratch, "partial")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Remove(file.Name()), u.bucket.Download(ctx, uploadsDir+"/"+name, object.Size, file)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (u uploadsInBucket) remove(ctx context.Context, prefix string, unusedSince time.Time) error {
	objects, err := u.bucket.List(ctx, uploadsDir)
	for name, object := range objects {
		if err == nil && strings.HasPrefix(name, prefix) && object.Stored.Before(unusedSince) {
			err = u.bucket.Delete(ctx, uploadsDir+"/"+name)
		}
	}
	return errors.Join(bucketError(err), uploadsInDir(u.scratch).remove(ctx, prefix, unusedSince))
}

func bucketError(err error) error {
	if errors.Is(err, blob.ErrBucket) {
		return sandbox.Errorf(sandbox.ErrUnavailable, "%v", err)
	}
	return err
}
