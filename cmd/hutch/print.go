package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"hutch/internal/client"
	"hutch/internal/client/console"
	"hutch/internal/datadir"
)

// listFlags are those of a command that prints a list.
type listFlags struct {
	JSON  bool `env:"-" xor:"format" help:"Print JSON instead of a table."`
	Quiet bool `short:"q" env:"-" xor:"format" help:"Print only the first column, with no header."`
}

// printList prints a table, whose header has tabs between its cells, or what the
// flags ask for instead. An item's first cell names it.
func printList[T any](items []T, flags listFlags, header string, cells func(T) []any) error {
	if flags.JSON {
		return printJSON(items)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	if !flags.Quiet {
		fmt.Fprintln(table, header)
	}
	for _, item := range items {
		row := cells(item)
		if flags.Quiet {
			row = row[:1]
		}
		if _, err := fmt.Fprintln(table, console.Row(row...)); err != nil {
			return err
		}
	}
	return table.Flush()
}

func printJSON(v any) error { return console.JSON(os.Stdout, v, "  ") }

// forEach prints the name of each item that was dealt with, and goes on after a failure.
func forEach(ctx context.Context, dir datadir.Dir, verb string, names []string, act func(*client.Client, string) error) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range names {
		progress := console.Begin(verb + " " + name)
		err := act(server, name)
		progress.End()
		if err == nil {
			fmt.Println(console.Printable(name))
		} else if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}
