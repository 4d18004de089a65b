package main

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"golang.org/x/sync/errgroup"

	"hutch/internal/client"
	"hutch/internal/client/console"
	"hutch/internal/datadir"
)

type forwardCommand struct {
	sandboxArgument
	Ports   []client.PortPair `arg:"" name:"port" help:"PORT for the same on both sides, LOCAL:PORT, or :PORT for any free local one."`
	Address string            `env:"-" default:"127.0.0.1" help:"Listen here. Whoever can connect reaches the sandbox's port with no key."`
}

func (*forwardCommand) Help() string {
	return `It runs until it is interrupted. Examples:

	hutch forward $id 5432
	hutch forward $id 8080:80 :6379`
}

func (c *forwardCommand) Run(ctx context.Context, dir datadir.Dir) error {
	sandbox, err := c.find(ctx, dir)
	if err != nil {
		return err
	}
	if err := sandbox.Reach(ctx); err != nil {
		return err
	}
	group, forwarding := errgroup.WithContext(ctx)
	for _, ports := range c.Ports {
		listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(c.Address, "127.0.0.1"), fmt.Sprint(ports.Local)))
		if err != nil {
			return err
		}
		fmt.Printf("Forwarding from %s -> %d\n", listener.Addr(), ports.Guest)
		group.Go(func() error { return sandbox.Forward(forwarding, listener, ports.Guest, console.Warn) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
