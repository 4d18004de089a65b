package main

import (
	"context"
	"fmt"
	"strings"

	"hutch/internal/client/console"
	"hutch/internal/datadir"
	"hutch/internal/gen/sandboxesapi"
)

type snapshotCommand struct {
	Create createSnapshotCommand  `cmd:"" default:"withargs" help:"Save a running sandbox, and print the snapshot's id. The word create may be left out."`
	List   listSnapshotsCommand   `cmd:"" aliases:"ls" help:"List the snapshots."`
	Remove removeTemplatesCommand `cmd:"" aliases:"rm" help:"Remove snapshots that no sandbox uses."`
}

func (*snapshotCommand) Help() string {
	return `Examples:

	hutch snapshot $id prepared
	hutch run --template prepared -- make test
	hutch snapshot rm prepared`
}

type createSnapshotCommand struct {
	sandboxArgument
	Name string `arg:"" optional:"" help:"NAME or NAME:TAG. One that is in use moves to the new snapshot."`
	memoryFlag
}

func (c *createSnapshotCommand) Run(ctx context.Context, dir datadir.Dir) error {
	sandbox, err := c.find(ctx, dir)
	if err != nil {
		return err
	}
	progress := console.Begin("Saving " + c.Sandbox)
	snapshot, err := sandbox.Snapshot(ctx, c.Name, c.Memory)
	progress.End()
	if err == nil {
		_, err = fmt.Println(snapshot.SnapshotID)
	}
	return err
}

type listSnapshotsCommand struct {
	Format listFlags `embed:""`
}

func (c *listSnapshotsCommand) Run(ctx context.Context, dir datadir.Dir) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	all, err := server.Snapshots(ctx)
	if err != nil {
		return err
	}
	return printList(all, c.Format, "ID\tNAMES", func(s sandboxesapi.Snapshot) []any {
		return []any{s.SnapshotID, strings.Join(s.Names, ",")}
	})
}
