package main

import (
	"context"

	"hutch/internal/client"
	"hutch/internal/datadir"
)

type resumeCommand struct {
	sandboxArguments
	lifetimeFlag
	Reboot bool `env:"-" help:"Boot a paused sandbox afresh on its files, and drop its memory."`
}

func (*resumeCommand) Help() string {
	return `Example:

	hutch resume --timeout 8h $id`
}

func (c *resumeCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return c.forEach(ctx, dir, "Resuming", func(s *client.Sandbox) error { return s.Resume(ctx, c.Timeout, c.Reboot) })
}
