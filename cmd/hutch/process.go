package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"hutch/internal/client"
	"hutch/internal/client/console"
	"hutch/internal/gen/hutchv1"
)

// processFlags are shared by run, exec and shell.
type processFlags struct {
	Env     []string `short:"e" env:"-" sep:"none" placeholder:"NAME[=VALUE]" help:"Set a variable, or pass on one of your own."`
	User    string   `short:"u" env:"-" placeholder:"ACCOUNT" help:"Run as this account instead of the template's."`
	Workdir *string  `short:"w" env:"-" placeholder:"DIR" help:"Run in this directory."`
}

type streamFlags struct {
	Interactive bool `short:"i" env:"-" help:"Pass standard input on."`
	TTY         bool `short:"t" env:"-" help:"Run on a terminal."`
}

func (f processFlags) variables() (map[string]string, error) {
	variables := map[string]string{}
	for _, setting := range f.Env {
		name, value, set := strings.Cut(setting, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if !utf8.ValidString(value) {
			return nil, fmt.Errorf("the value of %s is not UTF-8", name)
		} else if set {
			variables[name] = value
		}
	}
	return variables, nil
}

func (f processFlags) config(argv []string) (*hutchv1.ProcessConfig, error) {
	if argv = afterDashes(argv); len(argv) == 0 {
		return nil, errors.New("name a command to run")
	}
	variables, err := f.variables()
	return &hutchv1.ProcessConfig{Program: argv[0], Args: argv[1:], Env: variables, User: f.User, Cwd: f.Workdir}, err
}

// afterDashes drops the "--" that the parser leaves before a command.
func afterDashes(argv []string) []string {
	if len(argv) > 0 && argv[0] == "--" {
		return argv[1:]
	}
	return argv
}

// attach runs a command on this program's streams, and passes its signals on.
func (f streamFlags) attach(ctx context.Context, sandbox *client.Sandbox, config *hutchv1.ProcessConfig) (status int, _ error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(stopSignals(), syscall.SIGQUIT, syscall.SIGWINCH)...)
	// A closed pipe must fail the write, not end the program before it has tidied up.
	signal.Ignore(syscall.SIGPIPE)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	command := client.Command{Config: config, Stdout: os.Stdout, Stderr: os.Stderr, Signals: signals}
	if f.Interactive {
		command.Stdin = os.Stdin
	}
	if f.TTY {
		command.Terminal = console.Size
		// A guest is unlikely to have a description of a rarer terminal.
		config.Env["TERM"] = cmp.Or(config.GetEnv()["TERM"], "xterm-256color")
	}
	if f.TTY && f.Interactive {
		restore, err := console.Raw()
		if err != nil {
			return 0, err
		}
		defer restore()
	}
	return sandbox.Run(context.WithoutCancel(ctx), command)
}
