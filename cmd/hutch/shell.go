package main

import (
	"context"
	"errors"

	"hutch/internal/client/console"
	"hutch/internal/datadir"
)

type shellCommand struct {
	Sandbox *string         `arg:"" optional:"" help:"Its id, or the beginning of it. Without one, a sandbox is made and then removed."`
	New     newSandboxFlags `embed:"" group:"For a temporary sandbox:"`
	Process processFlags    `embed:""`
}

func (*shellCommand) Help() string {
	return `Examples:

	hutch shell
	hutch shell --template web
	hutch shell -u root $id`
}

func (c *shellCommand) Run(ctx context.Context, dir datadir.Dir) error {
	streams, bash := streamFlags{Interactive: true, TTY: console.Interactive()}, []string{"/bin/bash", "-l"}
	if c.Sandbox == nil {
		return (&runCommand{New: c.New, Process: c.Process, Streams: streams, Command: bash}).Run(ctx, dir)
	}
	if f := c.New; f.Template != "" || f.Timeout != 0 || len(f.Label)+len(f.Volume) > 0 || !f.Internet {
		return guestStatus(0, errors.New("--template, --timeout, --label, --volume and --no-internet are only for a temporary sandbox"))
	}
	return (&execCommand{sandboxArgument: sandboxArgument{*c.Sandbox}, Process: c.Process, Streams: streams, Command: bash}).Run(ctx, dir)
}
