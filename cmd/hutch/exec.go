package main

import (
	"context"
	"errors"
	"fmt"

	"hutch/internal/datadir"
)

var errDetachedStreams = errors.New("a detached command has no input and no terminal: leave out -d, or -i and -t")

type execCommand struct {
	sandboxArgument
	Process processFlags `embed:""`
	Streams streamFlags  `embed:""`
	Detach  bool         `short:"d" env:"-" help:"Print the command's pid and leave it running."`
	Command []string     `arg:"" passthrough:"partial" help:"A program and its arguments. No shell reads them."`
}

func (*execCommand) Help() string {
	return `Examples:

	hutch exec $id ls -l /tmp
	hutch exec -u root $id -- sh -c 'apt-get update && apt-get install -y jq'
	hutch exec -i $id sort <words.txt
	hutch exec -it $id python3`
}

func (c *execCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return guestStatus(c.run(ctx, dir))
}

func (c *execCommand) run(ctx context.Context, dir datadir.Dir) (status int, _ error) {
	config, err := c.Process.config(c.Command)
	if err != nil {
		return 0, err
	}
	sandbox, err := c.find(ctx, dir)
	switch {
	case err != nil:
		return 0, err
	case !c.Detach:
		return c.Streams.attach(ctx, sandbox, config)
	case c.Streams != streamFlags{}:
		return 0, errDetachedStreams
	}
	pid, err := sandbox.Detach(ctx, config)
	if err == nil {
		_, err = fmt.Println(pid)
	}
	return 0, err
}
