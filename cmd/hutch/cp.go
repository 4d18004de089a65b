package main

import (
	"context"
	"errors"

	"hutch/internal/client"
	"hutch/internal/client/console"
	"hutch/internal/datadir"
)

type cpCommand struct {
	Source      string `arg:"" help:"A local path, or SANDBOX:PATH."`
	Destination string `arg:"" help:"The other kind. In a directory, the copy takes the source's name."`
	User        string `short:"u" env:"-" placeholder:"ACCOUNT" help:"Act in the sandbox as this account instead of the template's."`
	Recursive   bool   `short:"r" env:"-" hidden:"" help:"Has no effect: directories are always copied whole."`
}

func (*cpCommand) Help() string {
	return `A relative path in a sandbox begins at the account's home. Examples:

	hutch cp data.csv $id:
	hutch cp ./project $id:/app
	hutch cp $id:/app/dist/. ./site`
}

func (c *cpCommand) Run(ctx context.Context, dir datadir.Dir) error {
	from, source := client.SplitPlace(c.Source)
	to, destination := client.SplitPlace(c.Destination)
	transfer, plan := (*client.Sandbox).Upload, client.Copy{Local: source, Guest: destination, User: c.User}
	if from != "" {
		transfer, plan.Local, plan.Guest = (*client.Sandbox).Download, destination, source
	}
	switch {
	case (from == "") == (to == ""):
		return errors.New("one path must be SANDBOX:PATH and the other local; put ./ before a local one that has a colon")
	case plan.Local == "":
		return errors.New("the local path is empty")
	case plan.Local == "-":
		return errors.New("for a stream, use /dev/stdin or /dev/stdout, or pipe through `hutch exec -i`")
	}
	sandbox, err := sandboxArgument{from + to}.find(ctx, dir)
	if err != nil {
		return err
	}
	progress := console.Begin("Copying")
	defer progress.End()
	plan.Progress = progress
	return interruptible(ctx, func() error { return transfer(sandbox, ctx, plan) })
}
