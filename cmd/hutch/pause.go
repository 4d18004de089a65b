package main

import (
	"context"

	"hutch/internal/client"
	"hutch/internal/datadir"
)

type pauseCommand struct {
	sandboxArguments
	memoryFlag
}

func (*pauseCommand) Help() string {
	return `Examples:

	hutch pause $id
	hutch pause $(hutch ls -q --state running)`
}

func (c *pauseCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return c.forEach(ctx, dir, "Pausing", func(s *client.Sandbox) error { return s.Pause(ctx, c.Memory) })
}
