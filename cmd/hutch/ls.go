package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"hutch/internal/client"
	"hutch/internal/datadir"
	"hutch/internal/gen/sandboxesapi"
)

// labelsWidth keeps one sandbox's metadata from swamping a table.
const labelsWidth = 60

type lsCommand struct {
	State    string            `env:"-" placeholder:"STATE" help:"Only those that are running, or paused."`
	Template string            `short:"T" env:"-" placeholder:"NAME" help:"Only those of this template."`
	Label    map[string]string `short:"l" env:"-" mapsep:"none" placeholder:"KEY=VALUE" help:"Only those with this metadata."`
	All      bool              `short:"a" env:"-" hidden:"" help:"Has no effect: paused sandboxes are always listed."`
	Format   listFlags         `embed:""`
}

func (*lsCommand) Help() string {
	return `Examples:

	hutch ls --state paused
	hutch ls -l job=nightly --json`
}

func (c *lsCommand) Run(ctx context.Context, dir datadir.Dir) error {
	server, err := connect(ctx, dir)
	if err != nil {
		return err
	}
	all, err := server.List(ctx, client.Filter{State: c.State, Template: c.Template, Metadata: c.Label})
	if err != nil {
		return err
	}
	return printList(all, c.Format, "ID\tTEMPLATE\tSTATE\tSTARTED\tENDS\tCPUS\tMEMORY\tLABELS", func(s sandboxesapi.Sandbox) []any {
		ends := ""
		if s.State == sandboxesapi.StateRunning {
			ends = humanize.Time(s.EndAt)
		}
		return []any{s.SandboxID, cmp.Or(s.Alias, s.TemplateID), s.State, humanize.Time(s.StartedAt), ends,
			s.CPUCount, humanize.IBytes(uint64(s.MemoryMB) << 20), labelsCell(s.Metadata)}
	})
}

func labelsCell(metadata map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		pairs = append(pairs, key+"="+metadata[key])
	}
	cell := []rune(strings.Join(pairs, ","))
	if len(cell) > labelsWidth {
		cell = append(cell[:labelsWidth-1], '…')
	}
	return string(cell)
}
