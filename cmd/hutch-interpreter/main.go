// Command hutch-interpreter is the code interpreter's server. The agent of a
// guest starts it, with a socket for claims as its standard input.
package main

import (
	"log/slog"
	"os"

	"hutch/internal/interpreter"
)

func main() {
	if err := interpreter.Run(os.Stdin); err != nil {
		slog.Error("the code interpreter stopped", "error", err)
		os.Exit(1)
	}
}
