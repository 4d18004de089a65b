package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"hutch/internal/client"
	"hutch/internal/client/console"
	"hutch/internal/datadir"
	"hutch/internal/gen/sandboxesapi"
)

type logsCommand struct {
	sandboxArgument
	Process string        `arg:"" optional:"" help:"The pid that 'exec -d' printed, or main for the command of 'run -d'."`
	Follow  bool          `short:"f" env:"-" help:"Go on until the sandbox is killed, or the process ends."`
	Tail    int           `short:"n" env:"-" default:"-1" placeholder:"N" help:"Begin with the last N entries."`
	Since   time.Duration `env:"-" placeholder:"DURATION" help:"Leave out entries that are older than this."`
	JSON    bool          `env:"-" help:"Print each entry as a line of JSON."`
}

func (*logsCommand) Help() string {
	return `The log has the events of a sandbox's life, its refused connections and its kernel's warnings. Examples:

	hutch logs --since 10m $id
	hutch logs -f $id main`
}

func (c *logsCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return interruptible(ctx, func() error {
		if c.Process != "" {
			return c.printOutput(ctx, dir)
		}
		return c.printLog(ctx, dir)
	})
}

func (c *logsCommand) printLog(ctx context.Context, dir datadir.Dir) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	query := client.LogQuery{Tail: c.Tail, Follow: c.Follow}
	if c.Since != 0 {
		query.Since = time.Now().Add(-c.Since)
	}
	return server.Logs(ctx, c.Sandbox, query, func(entry sandboxesapi.LogEntry) error {
		if c.JSON {
			return console.JSON(os.Stdout, entry, "")
		}
		_, err := fmt.Printf("%s  %-5s  %s\n", entry.Timestamp.Local().Format(time.DateTime), console.Row(entry.Level), console.Printable(entry.Message))
		return err
	})
}

func (c *logsCommand) printOutput(ctx context.Context, dir datadir.Dir) error {
	if c.Tail >= 0 || c.Since != 0 || c.JSON {
		return errors.New("--tail, --since and --json are for a sandbox's log, not for a process's output")
	}
	sandbox, err := c.find(ctx, dir)
	if err != nil {
		return err
	}
	return sandbox.Output(ctx, c.Process, c.Follow, os.Stdout, os.Stderr)
}
