package main

import (
	"context"
	"fmt"
	"os"

	"hutch/internal/backup"
	"hutch/internal/datadir"
)

type restoreCommand struct {
	File        *os.File `arg:"" help:"The backup, or - for standard input."`
	DatabaseURL string   `placeholder:"URL" help:"Put the records in this empty PostgreSQL database instead of SQLite in the data directory."`
	VolumeDir   string   `placeholder:"DIR" type:"path" help:"Put volumes here instead of in the data directory."`
}

func (c *restoreCommand) Run(ctx context.Context, dir datadir.Dir) error {
	target := backup.Target{DataDir: string(dir), VolumeDir: c.VolumeDir, DatabaseURL: c.DatabaseURL}
	summary, err := target.Restore(ctx, c.File)
	if err != nil {
		return err
	}
	fmt.Printf("Restored %s. Every sandbox is paused until it is connected to.\n", summary)
	return nil
}
