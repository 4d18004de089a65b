package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"hutch/internal/client"
	"hutch/internal/client/console"
	"hutch/internal/datadir"
	"hutch/internal/gen/sandboxesapi"
)

// mainTag names the process of a detached run, for hutch logs.
const mainTag = "main"

type runCommand struct {
	New     newSandboxFlags `embed:""`
	Process processFlags    `embed:""`
	Streams streamFlags     `embed:""`
	Detach  bool            `short:"d" env:"-" xor:"end" help:"Print the sandbox's id and leave it running, with the command if there is one."`
	Remove  bool            `name:"rm" env:"-" xor:"end" hidden:"" help:"Has no effect: the sandbox is always removed."`
	Command []string        `arg:"" optional:"" passthrough:"partial" help:"A program and its arguments. No shell reads them."`
}

func (*runCommand) Help() string {
	return `Examples:

	hutch run -- python3 -c 'print(6 * 7)'
	hutch run -i --no-internet -- python3 - <script.py
	hutch run --template web -v data:/data -- make test
	id=$(hutch run -d --timeout 8h -- python3 -m http.server)`
}

type newSandboxFlags struct {
	Template string            `short:"T" env:"-" placeholder:"NAME" help:"The template or snapshot to begin with (default: base)."`
	Timeout  time.Duration     `env:"-" placeholder:"DURATION" help:"Remove the sandbox after this long (default: when the command ends, or 1h with -d)."`
	Label    map[string]string `short:"l" env:"-" mapsep:"none" placeholder:"KEY=VALUE" help:"Set metadata."`
	Volume   []string          `short:"v" env:"-" sep:"none" placeholder:"NAME:PATH" help:"Mount a volume."`
	Internet bool              `env:"-" default:"true" negatable:"" help:"Let the sandbox reach the internet, or with --no-internet nothing."`
}

func (f newSandboxFlags) request(process processFlags) (request sandboxesapi.CreateRequest, err error) {
	request = sandboxesapi.CreateRequest{TemplateID: cmp.Or(f.Template, "base"), Metadata: f.Label, AllowInternetAccess: &f.Internet}
	for _, text := range f.Volume {
		mount, err := parseMount(text)
		if err != nil {
			return request, err
		}
		request.VolumeMounts = append(request.VolumeMounts, mount)
	}
	request.EnvVars, err = process.variables()
	return request, err
}

// parseMount reads --volume. It refuses docker's options, which would end up in the path.
func parseMount(text string) (mount sandboxesapi.Mount, err error) {
	mount.Name, mount.Path, _ = strings.Cut(text, ":")
	switch {
	case mount.Name == "" || mount.Path == "" || strings.Contains(mount.Path, ":") || !utf8.ValidString(text):
		err = fmt.Errorf("--volume is %q, but must be NAME:PATH", text)
	case strings.Contains(mount.Name, "/") || mount.Name == ".":
		err = fmt.Errorf("--volume is %q, but a local directory cannot be mounted: name a volume, or copy it in with `hutch cp`", text)
	}
	return mount, err
}

func (c *runCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return guestStatus(c.run(ctx, dir))
}

func (c *runCommand) run(ctx context.Context, dir datadir.Dir) (status int, _ error) {
	request, err := c.New.request(c.Process)
	if err != nil {
		return 0, err
	}
	server, err := connect(ctx, dir)
	if err != nil {
		return 0, err
	}
	if c.Detach {
		return 0, c.detach(ctx, server, request)
	}
	config, err := c.Process.config(c.Command)
	if err != nil {
		return 0, err
	}
	progress := console.Begin("Starting " + request.TemplateID)
	sandbox, remove, err := server.CreateTemporary(ctx, request, c.New.Timeout)
	progress.End()
	if err != nil {
		return 0, err
	}
	status, err = c.Streams.attach(ctx, sandbox, config)
	if err := remove(); err != nil {
		console.Warn(err)
	}
	return status, err
}

func (c *runCommand) detach(ctx context.Context, server *client.Client, request sandboxesapi.CreateRequest) error {
	if c.Streams != (streamFlags{}) {
		return errDetachedStreams
	}
	progress := console.Begin("Starting " + request.TemplateID)
	sandbox, err := server.Create(ctx, request, cmp.Or(c.New.Timeout, time.Hour))
	progress.End()
	if err != nil {
		return err
	}
	if len(afterDashes(c.Command)) > 0 {
		config, err := c.Process.config(c.Command)
		if err == nil {
			config.Tag = new(mainTag)
			_, err = sandbox.Detach(ctx, config)
		}
		if err != nil {
			return errors.Join(err, sandbox.Kill(context.WithoutCancel(ctx)))
		}
	}
	_, err = fmt.Println(sandbox.ID)
	return err
}
