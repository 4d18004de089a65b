package main

import (
	"context"
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
)

// untilRestart gives a context that SIGUSR2 ends too, and a function that tells
// whether only that did. systemd sends it for a restart, and SIGTERM for a stop
// or a shutdown of the host.
func untilRestart(parent context.Context) (ctx context.Context, restarting func() bool) {
	ctx, _ = signal.NotifyContext(parent, syscall.SIGUSR2) // For the life of the process.
	return ctx, func() bool { return ctx.Err() != nil && parent.Err() == nil }
}

// tellSystemd lets `systemctl start` return. It does nothing outside a service.
func tellSystemd() {
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		slog.Warn("systemd could not be told that the server has started", "error", err)
	}
}
