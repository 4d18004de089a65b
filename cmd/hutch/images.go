package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
	"golang.org/x/time/rate"

	"hutch/internal/image"
	"hutch/internal/template"
)

type imageCacheFlag struct {
	ImageCache string `default:"/var/cache/hutch" type:"path" placeholder:"DIR" help:"Where the built-in templates' images are kept, for every data directory (default: ${default})."`
}

type imagesCommand struct {
	Cache imageCacheFlag `embed:""`
	Names []string       `arg:"" optional:"" help:"Built-in templates (default: all)."`
}

func (c *imagesCommand) Run(ctx context.Context) error {
	recipes := template.Recipes()
	known := slices.Sorted(maps.Keys(recipes))
	if len(c.Names) == 0 {
		c.Names = known
	}
	for _, name := range c.Names {
		recipe, ok := recipes[name]
		if !ok {
			return fmt.Errorf("%q is not one of the built-in templates: %s", name, strings.Join(known, ", "))
		}
		update, done := showProgress(name)
		file, err := image.Cached(ctx, c.Cache.ImageCache, image.Recipe{Packages: recipe.Packages, Script: recipe.Script}, update)
		done()
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w: run this with sudo", err)
		} else if err != nil {
			return err
		}
		fmt.Printf("%s\t%s\n", name, file.Path)
	}
	return nil
}

// showProgress redraws one line on a terminal, and otherwise logs now and then.
func showProgress(name string) (update func(stage string), done func()) {
	if !isatty.IsTerminal(os.Stderr.Fd()) {
		sometimes := &rate.Sometimes{Interval: 5 * time.Second}
		return func(stage string) {
			sometimes.Do(func() { slog.Info("making a built-in template", "name", name, "stage", stage) })
		}, func() {}
	}
	const clearLine = "\r\x1b[K"
	began := time.Now()
	return func(stage string) {
		line := fmt.Sprintf("Making the %s template, once (%s): %s", name, time.Since(began).Round(time.Second), stage)
		fmt.Fprintf(os.Stderr, "%s%.79s", clearLine, line)
	}, func() { fmt.Fprint(os.Stderr, clearLine) }
}
