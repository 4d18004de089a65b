package main

import (
	"context"
	"errors"
	"time"

	"hutch/internal/client"
	"hutch/internal/datadir"
)

// The flags of these commands are no settings, so none has a HUTCH_ variable.
type sandboxCommands struct {
	Run      runCommand      `cmd:"" help:"Run a command in a new sandbox, and remove the sandbox."`
	Shell    shellCommand    `cmd:"" help:"Open a shell in a sandbox, or in a temporary one."`
	Exec     execCommand     `cmd:"" help:"Run a command in a sandbox."`
	Cp       cpCommand       `cmd:"" help:"Copy a file or a directory to or from a sandbox."`
	Ls       lsCommand       `cmd:"" aliases:"ps" help:"List the sandboxes."`
	Logs     logsCommand     `cmd:"" help:"Print a sandbox's log, or the output of one of its processes."`
	Forward  forwardCommand  `cmd:"" help:"Reach a sandbox's TCP ports through local ones."`
	Pause    pauseCommand    `cmd:"" help:"Save sandboxes and stop them."`
	Resume   resumeCommand   `cmd:"" help:"Start paused sandboxes again, or give running ones more time."`
	Fork     forkCommand     `cmd:"" help:"Make running copies of a sandbox."`
	Snapshot snapshotCommand `cmd:"" aliases:"snapshots" help:"Save a sandbox as a template; list or remove snapshots."`
	Kill     killCommand     `cmd:"" aliases:"rm" help:"Remove sandboxes for good."`
}

type sandboxArgument struct {
	Sandbox string `arg:"" help:"Its id, or the beginning of it."`
}

func (a sandboxArgument) find(ctx context.Context, dir datadir.Dir) (*client.Sandbox, error) {
	server, err := connect(ctx, dir)
	if err != nil {
		return nil, err
	}
	return server.Find(ctx, a.Sandbox)
}

type sandboxArguments struct {
	Sandboxes []string `arg:"" name:"sandbox" help:"Their ids, or the beginnings of them."`
}

func (a sandboxArguments) forEach(ctx context.Context, dir datadir.Dir, verb string, act func(*client.Sandbox) error) error {
	return forEach(ctx, dir, verb, a.Sandboxes, func(server *client.Client, id string) error {
		sandbox, err := server.Find(ctx, id)
		if err != nil {
			return err
		}
		return act(sandbox)
	})
}

type lifetimeFlag struct {
	Timeout time.Duration `env:"-" default:"1h" help:"How long to run from now."`
}

func (f lifetimeFlag) Validate() error {
	if f.Timeout <= 0 {
		return errors.New("--timeout must be more than zero")
	}
	return nil
}

type memoryFlag struct {
	Memory bool `env:"-" default:"true" negatable:"" help:"Keep memory and processes, or with --no-memory only files."`
}
