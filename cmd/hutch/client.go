package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"text/tabwriter"

	"hutch/internal/auth"
	"hutch/internal/datadir"
)

// direct ignores HTTP_PROXY, since the server is on this machine and its admin
// token must stay there.
var direct = &http.Client{Transport: &http.Transport{}}

// refusal is the body of a reply that reports a failure.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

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
	return call(ctx, method, address.Local+"/admin"+path, token, body, reply)
}

func adminToken(dir datadir.Dir) (string, error) {
	key, err := dir.MasterKey()
	if err != nil {
		return "", err
	}
	return auth.NewMaster(key).Token(auth.Admin, ""), nil
}

// call sends body and decodes into reply, as JSON. Either may be nil.
func call(ctx context.Context, method, url, token string, body, reply any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, &encoded)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		refused := &refusal{Message: response.Status}
		_ = json.NewDecoder(response.Body).Decode(refused)
		return refused
	}
	if reply == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

// printList prints a table, whose header and rows have tabs between cells, or JSON.
func printList[T any](items []T, asJSON bool, header string, row func(T) string) error {
	if asJSON {
		return printJSON(items)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, header)
	for _, item := range items {
		fmt.Fprintln(table, row(item))
	}
	return table.Flush()
}

func printJSON(v any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}
