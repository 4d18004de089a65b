package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"hutch/internal/client"
	"hutch/internal/client/console"
	"hutch/internal/datadir"
	"hutch/internal/gen/templatesapi"
)

type templatesCommand struct {
	List   listTemplatesCommand   `cmd:"" aliases:"ls" default:"withargs" help:"List the team's templates."`
	Build  buildCommand           `cmd:"" help:"Make a template from an image or another template, and some commands."`
	Import importCommand          `cmd:"" help:"Make a template from a docker save archive, an OCI archive or a root tarball."`
	Tag    tagCommand             `cmd:"" help:"Move tags to a build, or with none given list a template's."`
	Remove removeTemplatesCommand `cmd:"" aliases:"rm" help:"Remove templates that no sandbox uses."`
	Prune  pruneCommand           `cmd:"" help:"Free disk space: remove cached steps, and builds that have no tag."`
}

func (*templatesCommand) Help() string {
	return `Examples:

	hutch templates build science --run 'pip install numpy'
	hutch templates build node --image node:24
	docker save my-app | hutch templates import my-app -
	hutch templates tag science stable`
}

type listTemplatesCommand struct {
	Format listFlags `embed:""`
}

func (c *listTemplatesCommand) Run(ctx context.Context, dir datadir.Dir) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	all, err := server.Templates(ctx)
	if err != nil {
		return err
	}
	return printList(all, c.Format, "ID\tNAME\tSTATUS\tCPUS\tMEMORY\tUPDATED", func(t templatesapi.Template) []any {
		return []any{t.TemplateID, strings.Join(t.Aliases, ","), t.BuildStatus, t.CPUCount, humanize.IBytes(uint64(t.MemoryMB) << 20), humanize.Time(t.UpdatedAt)}
	})
}

type newTemplate struct {
	Name     string `arg:"" help:"The template, as NAME or NAME:TAG."`
	CPUs     *int   `name:"cpus" env:"-" placeholder:"N" help:"CPUs of its sandboxes."`
	MemoryMB *int   `name:"memory-mib" env:"-" placeholder:"N" help:"Memory of its sandboxes."`
}

// build prints the log on standard error, and then the template's id.
func (t newTemplate) build(ctx context.Context, dir datadir.Dir, build client.Build) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	progress := console.Begin("Uploading")
	defer progress.End()
	if build.Archive != nil {
		build.Archive = io.TeeReader(build.Archive, progress)
	} else {
		progress.End()
	}
	build.Template = templatesapi.NewBuild{Name: t.Name, CPUCount: t.CPUs, MemoryMB: t.MemoryMB}
	build.Log = func(line string) {
		progress.End()
		fmt.Fprintln(os.Stderr, console.Prose(strings.TrimRight(line, "\n")))
	}
	id, err := server.Build(ctx, build)
	if err == nil {
		_, err = fmt.Println(id)
	}
	return err
}

type buildCommand struct {
	newTemplate
	Image    string   `env:"-" xor:"source" placeholder:"REF" help:"Begin with this image from a registry."`
	From     string   `env:"-" xor:"source" placeholder:"TEMPLATE" help:"Begin with this template or snapshot (default: base)."`
	Commands []string `name:"run" env:"-" sep:"none" placeholder:"COMMAND" help:"A step for bash to run. It may be repeated."`
	Start    string   `env:"-" placeholder:"COMMAND" help:"What is already running in each of its sandboxes."`
	Ready    string   `env:"-" placeholder:"COMMAND" help:"What succeeds once the start command is up."`
	NoCache  bool     `env:"-" help:"Redo steps that are cached."`
}

func (c *buildCommand) Run(ctx context.Context, dir datadir.Dir) error {
	plan := templatesapi.Plan{FromImage: c.Image, FromTemplate: c.From, StartCmd: c.Start, ReadyCmd: c.Ready, Force: c.NoCache}
	for _, command := range c.Commands {
		plan.Steps = append(plan.Steps, templatesapi.Step{Type: "RUN", Args: []string{command}})
	}
	return c.build(ctx, dir, client.Build{Plan: plan})
}

type importCommand struct {
	newTemplate
	Archive *os.File `arg:"" help:"The archive, plain or compressed with gzip, zstd or bzip2; - reads standard input."`
}

func (c *importCommand) Run(ctx context.Context, dir datadir.Dir) error {
	if info, err := c.Archive.Stat(); err == nil && info.IsDir() {
		return errors.New("that is a directory: pipe it in with tar -c -C DIR . | hutch templates import NAME -")
	}
	return interruptible(ctx, func() error { return c.build(ctx, dir, client.Build{Archive: c.Archive}) })
}

type tagCommand struct {
	Template string    `arg:"" help:"The template or its build, as NAME or NAME:TAG."`
	Tags     []string  `arg:"" name:"tag" optional:"" help:"The tags to give it."`
	Format   listFlags `embed:""`
}

func (c *tagCommand) Run(ctx context.Context, dir datadir.Dir) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	if len(c.Tags) > 0 {
		return server.Tag(ctx, c.Template, c.Tags)
	}
	all, err := server.Tags(ctx, c.Template)
	if err != nil {
		return err
	}
	return printList(all, c.Format, "TAG\tBUILD\tCREATED", func(t templatesapi.Tag) []any {
		return []any{t.Tag, t.BuildID, humanize.Time(t.CreatedAt)}
	})
}

type removeTemplatesCommand struct {
	Names []string `arg:"" name:"name" help:"Their names or ids."`
}

func (c *removeTemplatesCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return forEach(ctx, dir, "Removing", c.Names, func(server *client.Client, name string) error { return server.RemoveTemplate(ctx, name) })
}

type pruneCommand struct{}

func (pruneCommand) Run(ctx context.Context, dir datadir.Dir) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	pruned, err := server.Prune(ctx)
	if err == nil {
		_, err = fmt.Printf("Emptied the step cache. Builds removed: %d\n", pruned.Builds)
	}
	return err
}
