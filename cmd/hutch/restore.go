package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"hutch/internal/backup"
	"hutch/internal/datadir"
)

type restoreCommand struct {
	File        *os.File `arg:"" help:"The backup, or - for standard input."`
	DatabaseURL string   `placeholder:"URL" help:"Put the records in this empty PostgreSQL database instead of SQLite in the data directory."`
	VolumeDir   string   `placeholder:"DIR" type:"path" help:"Put volumes here instead of in the data directory."`

	Bucket        string        `placeholder:"URL" help:"Put images and saved states in this empty bucket, for a cluster: s3://NAME/PREFIX?endpoint=URL&region=REGION."`
	BucketTimeout time.Duration `default:"30s" help:"Give up a request to the bucket that has not moved a MiB for this long."`
}

func (c *restoreCommand) Run(ctx context.Context, dir datadir.Dir) (err error) {
	target := backup.Target{DataDir: string(dir), VolumeDir: c.VolumeDir, DatabaseURL: c.DatabaseURL}
	if c.Bucket != "" {
		if c.DatabaseURL == "" {
			return errors.New("--bucket is for a cluster, which needs --database-url too")
		}
		if target.Bucket, err = (clusterFlags{Bucket: c.Bucket, BucketTimeout: c.BucketTimeout}).openBucket(); err != nil {
			return err
		}
	}
	summary, err := target.Restore(ctx, c.File)
	if err != nil {
		return err
	}
	fmt.Printf("Restored %s. Every sandbox is paused until it is connected to.\n", summary)
	return nil
}
