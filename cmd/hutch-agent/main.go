// Command hutch-agent is the init of every sandbox.
package main

import (
	"log/slog"
	"os"

	"hutch/internal/agent"
)

func main() {
	if err := agent.Run(); err != nil {
		slog.Error("the agent stopped", "error", err)
		os.Exit(1)
	}
}
