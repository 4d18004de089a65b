package main

import (
	"fmt"
	"runtime"

	"github.com/alecthomas/kong"
)

// version is set by the Makefile.
var version = "unknown"

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("hutch %s (%s, %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// versionFlag is for those who try --version first.
type versionFlag bool

func (versionFlag) BeforeReset(app *kong.Kong) error {
	app.FatalIfErrorf(versionCommand{}.Run())
	app.Exit(0)
	return nil
}
