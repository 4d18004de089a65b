package main

import (
	"context"

	"hutch/internal/client"
	"hutch/internal/datadir"
	"hutch/internal/gen/volumesapi"
)

type volumesCommand struct {
	List   listVolumesCommand   `cmd:"" aliases:"ls" default:"withargs" help:"List the volumes."`
	Create createVolumesCommand `cmd:"" help:"Make empty volumes."`
	Remove removeVolumesCommand `cmd:"" aliases:"rm" help:"Remove volumes that no sandbox has mounted, with their files."`
}

func (*volumesCommand) Help() string {
	return `Examples:

	hutch volumes create data
	hutch run -v data:/data -- touch /data/kept`
}

type listVolumesCommand struct {
	Format listFlags `embed:""`
}

func (c *listVolumesCommand) Run(ctx context.Context, dir datadir.Dir) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	all, err := server.Volumes(ctx)
	if err != nil {
		return err
	}
	return printList(all, c.Format, "NAME\tID", func(v volumesapi.Volume) []any { return []any{v.Name, v.VolumeID} })
}

type createVolumesCommand struct {
	Names []string `arg:"" name:"name" help:"Letters, digits, '-' and '_'."`
}

func (c *createVolumesCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return forEach(ctx, dir, "Creating", c.Names, func(server *client.Client, name string) error { return server.CreateVolume(ctx, name) })
}

type removeVolumesCommand struct {
	Names []string `arg:"" name:"name" help:"Their names or ids."`
}

func (c *removeVolumesCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return forEach(ctx, dir, "Removing", c.Names, func(server *client.Client, name string) error { return server.RemoveVolume(ctx, name) })
}
