package main

import (
	"context"
	"fmt"

	"hutch/internal/client/console"
	"hutch/internal/datadir"
)

type forkCommand struct {
	sandboxArgument
	lifetimeFlag
	Count int `short:"n" env:"-" default:"1" help:"How many copies."`
}

func (*forkCommand) Help() string {
	return `Each copy has the source's memory, processes and files. Their ids are printed. Example:

	for copy in $(hutch fork -n 3 $id); do hutch exec $copy make test; done`
}

func (c *forkCommand) Run(ctx context.Context, dir datadir.Dir) error {
	sandbox, err := c.find(ctx, dir)
	if err != nil {
		return err
	}
	progress := console.Begin("Forking " + c.Sandbox)
	ids, err := sandbox.Fork(ctx, c.Count, c.Timeout)
	progress.End()
	for _, id := range ids {
		fmt.Println(id)
	}
	return err
}
