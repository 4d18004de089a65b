package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"hutch/internal/datadir"
	"hutch/internal/gen/nodesapi"
)

type nodesCommand struct {
	List    listNodesCommand   `cmd:"" aliases:"ls" default:"1" help:"List the nodes."`
	Drain   drainNodeCommand   `cmd:"" help:"Give a node no new sandboxes, and move its running ones to others."`
	Undrain undrainNodeCommand `cmd:"" help:"Give a drained node sandboxes again."`
	Lose    loseNodeCommand    `cmd:"" help:"Give up a silent node's running sandboxes now. Only for a machine that is known to be off."`
}

type listNodesCommand struct {
	JSON bool `help:"Print JSON instead of a table."`
}

func (c *listNodesCommand) Run(ctx context.Context, dir datadir.Dir) error {
	var nodes []nodesapi.Node
	if err := callAdmin(ctx, dir, http.MethodGet, "/nodes", nil, &nodes); err != nil {
		return err
	}
	return printList(nodes, listFlags{JSON: c.JSON}, "NAME\tADDRESS\tSTATE\tSANDBOXES\tFREE MEMORY\tFREE DISK", func(n nodesapi.Node) []any {
		return []any{n.ID, n.Address, n.State, n.Sandboxes, humanize.IBytes(uint64(n.MemoryFree)), humanize.IBytes(uint64(n.DiskFree))}
	})
}

type nodeArgument struct {
	Node string `arg:"" help:"Its name."`
}

func (a nodeArgument) path(action string) string {
	return "/nodes/" + url.PathEscape(a.Node) + "/" + action
}

type drainNodeCommand struct {
	nodeArgument
	Wait time.Duration `default:"10m" help:"How long to wait for the node to be empty; 0 for not at all."`
}

func (c *drainNodeCommand) Run(ctx context.Context, dir datadir.Dir) error {
	if err := callAdmin(ctx, dir, http.MethodPut, c.path("drain"), nil, nil); err != nil || c.Wait == 0 {
		return err
	}
	for left, deadline := 0, time.Now().Add(c.Wait); ; time.Sleep(min(c.Wait, 500*time.Millisecond)) {
		var nodes []nodesapi.Node
		if err := callAdmin(ctx, dir, http.MethodGet, "/nodes", nil, &nodes); err != nil {
			return err
		}
		i := slices.IndexFunc(nodes, func(n nodesapi.Node) bool { return n.ID == c.Node })
		switch {
		case i >= 0 && len(nodes[i].UnsharedVolumes) > 0 && nodes[i].Sandboxes <= len(nodes[i].HeldSandboxes):
			return fmt.Errorf("%s holds volumes that no other node can reach: %s; the running sandboxes that they keep there: %s; before you retire it, copy out the volumes' files and delete them",
				c.Node, strings.Join(nodes[i].UnsharedVolumes, ", "), cmp.Or(strings.Join(nodes[i].HeldSandboxes, ", "), "none"))
		case i < 0 || nodes[i].Sandboxes == 0:
			fmt.Printf("%s is drained.\n", c.Node)
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%s still runs %d sandboxes, and goes on draining: a sandbox stays while no other node has room, its CPU level and its volumes",
				c.Node, nodes[i].Sandboxes)
		case nodes[i].Sandboxes != left:
			left = nodes[i].Sandboxes
			fmt.Printf("Sandboxes left on %s: %d\n", c.Node, left)
		}
	}
}

type undrainNodeCommand struct{ nodeArgument }

func (c *undrainNodeCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return callAdmin(ctx, dir, http.MethodDelete, c.path("drain"), nil, nil)
}

type loseNodeCommand struct{ nodeArgument }

func (c *loseNodeCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return callAdmin(ctx, dir, http.MethodPut, c.path("lost"), nil, nil)
}
