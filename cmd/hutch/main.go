// Command hutch is the sandbox server and the tool that manages it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"hutch/internal/datadir"
)

type commands struct {
	DataDir datadir.Dir `default:"/var/lib/hutch" placeholder:"DIR" help:"The server's data directory (default: ${default})."`

	Serve serveCommand `cmd:"" help:"Run the server."`
	Env   envCommand   `cmd:"" help:"Print the variables that point E2B's SDKs and CLI at the server."`
	Teams teamsCommand `cmd:"" help:"Manage teams and their quotas."`
	Nodes nodesCommand `cmd:"" help:"List and drain the machines that run sandboxes."`
	Keys  keysCommand  `cmd:"" help:"Manage API keys."`

	Templates templatesCommand `cmd:"" help:"Manage templates."`
	Images    imagesCommand    `cmd:"" help:"Make the images of the built-in templates ahead of their first use."`
}

func main() {
	var cli commands
	parsed := kong.Parse(&cli,
		kong.Name("hutch"),
		kong.Description("Sandboxes for AI agents on your own machine, through E2B's SDKs."),
		kong.DefaultEnvars("HUTCH"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)
	// Later signals are caught as well, so that none cuts short the saving of sandboxes.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	defer stop()
	parsed.BindTo(ctx, (*context.Context)(nil))
	parsed.FatalIfErrorf(parsed.Run(cli.DataDir))
}

// stopSignals has SIGINT even if that was ignored, as shells arrange for
// background jobs, but respects nohup.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}
