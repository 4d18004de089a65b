// Command hutch-agent is the init of every sandbox.
package main

import (
	"log/slog"
	"os"

	"hutch/internal/agent"
	"hutch/internal/agent/buildstep"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "build-step" {
		buildstep.Main(os.Args[2:])
	}
	if err := agent.Run(); err != nil {
		slog.Error("the agent stopped", "error", err)
		os.Exit(1)
	}
}
