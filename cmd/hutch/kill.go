package main

import (
	"context"

	"hutch/internal/client"
	"hutch/internal/datadir"
)

type killCommand struct {
	sandboxArguments
}

func (*killCommand) Help() string {
	return `A paused sandbox's saved state goes too. Examples:

	hutch kill $id
	hutch kill $(hutch ls -q -l job=nightly)`
}

func (c *killCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return c.forEach(ctx, dir, "Killing", func(s *client.Sandbox) error { return s.Kill(ctx) })
}
