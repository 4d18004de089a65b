package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"hutch/internal/datadir"
	"hutch/internal/gen/adminapi"
)

type keysCommand struct {
	Create createKeyCommand `cmd:"" help:"Make a key and print it. It cannot be shown again."`
	List   listKeysCommand  `cmd:"" aliases:"ls" default:"withargs" help:"List a team's keys."`
	Revoke revokeKeyCommand `cmd:"" help:"Stop a key from working."`
	Admin  adminKeyCommand  `cmd:"" help:"Print the token of the admin API."`

	JSON bool `help:"Print JSON instead of a table or a bare key."`
}

type teamArgument struct {
	Team string `arg:"" default:"default" help:"The team's name or id (default: ${default})."`
}

func (a teamArgument) keysPath() string {
	return teamPath(a.Team) + "/keys"
}

type createKeyCommand struct {
	teamArgument
	Name string `help:"What the key is for."`
}

func (c *createKeyCommand) Run(ctx context.Context, dir datadir.Dir, keys *keysCommand) error {
	var key adminapi.Key
	if err := callAdmin(ctx, dir, http.MethodPost, c.keysPath(), adminapi.NewKey{Name: c.Name}, &key); err != nil {
		return err
	}
	if keys.JSON {
		return printJSON(key)
	}
	_, err := fmt.Println(key.Key)
	return err
}

type listKeysCommand struct {
	teamArgument
}

func (c *listKeysCommand) Run(ctx context.Context, dir datadir.Dir, keys *keysCommand) error {
	var all []adminapi.Key
	if err := callAdmin(ctx, dir, http.MethodGet, c.keysPath(), nil, &all); err != nil {
		return err
	}
	return printList(all, listFlags{JSON: keys.JSON}, "ID\tKEY\tNAME\tCREATED", func(key adminapi.Key) []any {
		return []any{key.ID, key.Hint + "...", key.Name, key.CreatedAt.Local().Format(time.DateTime)}
	})
}

type revokeKeyCommand struct {
	ID string `arg:"" help:"The id that 'hutch keys list' shows."`
}

func (c *revokeKeyCommand) Run(ctx context.Context, dir datadir.Dir) error {
	return callAdmin(ctx, dir, http.MethodDelete, "/keys/"+url.PathEscape(c.ID), nil, nil)
}

type adminKeyCommand struct{}

func (adminKeyCommand) Run(dir datadir.Dir) error {
	token, err := adminToken(dir)
	if err != nil {
		return err
	}
	_, err = fmt.Println(token)
	return err
}
