package backup

import (
	"context"
	"errors"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"hutch/internal/auth"
	"hutch/internal/blob"
)

const requestsAtOnce = 4

func (r *restorer) checkBucket(ctx context.Context) error {
	objects, err := r.Bucket.List(ctx, "")
	if err == nil && len(objects) > 0 {
		return errors.New("the bucket is not empty, and a restore replaces nothing: empty it, or give --bucket another prefix")
	}
	return err
}

// uploadBlobs follows checkBlobs.
func (r *restorer) uploadBlobs(ctx context.Context) error {
	if r.Bucket == nil {
		return nil
	}
	blobs, err := blob.Open(r.path(blobsDir))
	if err != nil {
		return err
	}
	wanted, err := referredTo(ctx, r.records)
	if err := errors.Join(err, blobs.UseBucket(r.Bucket, blob.Cache{})); err != nil {
		return err
	}
	r.undo = append(r.undo, func() error { return r.emptyBucket(context.WithoutCancel(ctx)) })
	// None is cancelled, since an upload that was left to itself would outlast the undoing.
	var uploads errgroup.Group
	uploads.SetLimit(requestsAtOnce)
	failed, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, b := range wanted {
		uploads.Go(func() error {
			if failed.Err() == nil {
				if err := blobs.Share(context.WithoutCancel(ctx), blob.Shelf(b.GetShelf()), b.GetKey()); err != nil {
					fail(err)
				}
			}
			return context.Cause(failed)
		})
	}
	return uploads.Wait()
}

// claimBucket keeps control on any other database from collecting what was uploaded.
func (r *restorer) claimBucket(ctx context.Context) error {
	if r.Bucket == nil {
		return nil
	}
	database, err := r.postgres.Installation(ctx)
	if err != nil {
		return err
	}
	if _, err := r.Bucket.Stat(ctx, blob.InstallationObject); err == nil {
		return errors.New("a cluster has claimed the bucket during the restore")
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	r.undo = append(r.undo, func() error { return r.Bucket.Delete(ctx, blob.InstallationObject) })
	claim := auth.NewMaster([32]byte(r.head.MasterKey)).BucketClaim(database)
	return r.Bucket.Write(ctx, blob.InstallationObject, []byte(claim))
}

func (r *restorer) emptyBucket(ctx context.Context) error {
	objects, err := r.Bucket.List(ctx, "")
	if err != nil {
		return errors.Join(errors.New("the bucket could not be emptied again"), err)
	}
	if _, claimed := objects[blob.InstallationObject]; claimed {
		return errors.New("a cluster has started on the bucket meanwhile, so nothing was removed from it")
	}
	var deletions errgroup.Group
	deletions.SetLimit(requestsAtOnce)
	for name := range objects {
		deletions.Go(func() error { return r.Bucket.Delete(ctx, name) })
	}
	return deletions.Wait()
}
