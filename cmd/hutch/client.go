package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"unicode/utf8"

	"hutch/internal/auth"
	"hutch/internal/client"
	"hutch/internal/datadir"
)

// direct ignores HTTP_PROXY, since the server is on this machine and its admin
// token must stay there.
var direct = &http.Client{Transport: &http.Transport{}}

// connect gives the server that the E2B_ variables name, or else the one on dir.
func connect(ctx context.Context, dir datadir.Dir) (*client.Client, error) {
	// The parser and the APIs would turn such bytes into others.
	if i := slices.IndexFunc(os.Args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return nil, fmt.Errorf("the argument %q is not UTF-8", os.Args[i])
	}
	if named, err := client.FromEnvironment(os.Getenv); named != nil || err != nil {
		return named, err
	}
	address, err := dir.AwaitServer(ctx)
	key := os.Getenv("E2B_API_KEY")
	if err == nil && key == "" {
		key, err = dir.APIKey()
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nE2B_API_URL names no other server. To set it for this machine's, run: eval \"$(sudo hutch env)\"", err)
	}
	return local(address, key), nil
}

// callAdmin calls the admin API of the server that runs on dir.
func callAdmin(ctx context.Context, dir datadir.Dir, method, path string, body, reply any) error {
	address, err := dir.AwaitServer(ctx)
	if err != nil {
		return err
	}
	token, err := adminToken(dir)
	if err != nil {
		return err
	}
	return local(address, token).Call(ctx, method, "/admin"+path, body, reply)
}

func local(address datadir.Address, key string) *client.Client {
	return &client.Client{URL: address.Local, Key: key, Transport: direct.Transport}
}

func adminToken(dir datadir.Dir) (string, error) {
	key, err := dir.MasterKey()
	if err != nil {
		return "", err
	}
	return auth.NewMaster(key).Token(auth.Admin, ""), nil
}
