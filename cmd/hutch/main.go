// Command hutch is the sandbox server and the tool that manages it.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"hutch/internal/datadir"
)

type commands struct {
	DataDir datadir.Dir `default:"/var/lib/hutch" placeholder:"DIR" help:"The server's data directory (default: ${default})."`
	Config  string      `placeholder:"FILE" help:"Read settings from this file (default: /etc/hutch/hutch.yaml)."`

	ShowVersion versionFlag `name:"version" env:"-" hidden:""`

	Sandboxes sandboxCommands `embed:"" group:"Sandboxes:"`

	Serve serveCommand `cmd:"" help:"Run the server."`
	Env   envCommand   `cmd:"" help:"Print the variables that point E2B's SDKs and CLI at the server."`
	Teams teamsCommand `cmd:"" help:"Manage teams and their quotas."`
	Nodes nodesCommand `cmd:"" help:"List and drain the machines that run sandboxes."`
	Keys  keysCommand  `cmd:"" help:"Manage API keys."`

	Backup  backupCommand  `cmd:"" help:"Copy all that a running server keeps into one file."`
	Restore restoreCommand `cmd:"" help:"Fill a new data directory, or PostgreSQL and a bucket, from a backup."`

	Templates templatesCommand `cmd:"" help:"Manage templates."`
	Volumes   volumesCommand   `cmd:"" help:"Manage volumes."`
	Images    imagesCommand    `cmd:"" help:"Make the images of the built-in templates ahead of their first use."`

	Doctor  doctorCommand  `cmd:"" help:"Check that this machine can run the server, and say what to fix."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() {
	// A first collection would take a sixth of a short command's time.
	usual := debug.SetGCPercent(-1)
	time.AfterFunc(50*time.Millisecond, func() { debug.SetGCPercent(usual) })

	var cli commands
	parser := kong.Must(&cli,
		kong.Name("hutch"),
		kong.Description("Sandboxes for AI agents on your own machine, through E2B's SDKs."),
		kong.DefaultEnvars("HUTCH"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	)
	kongplete.Complete(parser)
	parsed, err := parser.Parse(withHelp(os.Args[1:]))
	parser.FatalIfErrorf(err)
	// Later signals are caught as well, so that none cuts short the saving of sandboxes.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	defer stop()
	parsed.BindTo(ctx, (*context.Context)(nil))
	parsed.FatalIfErrorf(outcome(parsed.Run(cli.DataDir)))
}

// withHelp answers those who try the bare program, or `hutch help COMMAND`, first.
func withHelp(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return slices.Concat(args[1:], []string{"--help"})
	}
	return args
}

// stopSignals has SIGINT even if that was ignored, as shells arrange for
// background jobs, but respects nohup.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}
