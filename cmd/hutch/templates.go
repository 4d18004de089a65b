package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"hutch/internal/datadir"
	"hutch/internal/gen/templatesapi"
	"hutch/internal/sandbox"
)

type templatesCommand struct {
	Import importCommand `cmd:"" help:"Make a template from a docker save archive, an OCI archive or a root tarball."`
	Prune  pruneCommand  `cmd:"" help:"Free disk space: remove cached steps, and builds that have no tag."`
}

type teamFlag struct {
	APIKey string `placeholder:"KEY" help:"A key of the team to act for (default: the one that hutch env prints)."`
}

// caller calls the API of the server on dir, for the team.
func (f teamFlag) caller(ctx context.Context, dir datadir.Dir) (func(method, path string, body, reply any) error, error) {
	address, err := dir.AwaitServer(ctx)
	if err == nil && f.APIKey == "" {
		f.APIKey, err = dir.APIKey()
	}
	return func(method, path string, body, reply any) error {
		return call(ctx, method, address.Local+path, f.APIKey, body, reply)
	}, err
}

type pruneCommand struct {
	Team teamFlag `embed:""`
}

func (c *pruneCommand) Run(ctx context.Context, dir datadir.Dir) error {
	send, err := c.Team.caller(ctx, dir)
	if err != nil {
		return err
	}
	var pruned templatesapi.Pruned
	if err := send(http.MethodPost, "/templates/prune", nil, &pruned); err != nil {
		return err
	}
	fmt.Printf("Emptied the step cache. Builds removed: %d\n", pruned.Builds)
	return nil
}

type importCommand struct {
	Name     string   `arg:"" help:"The template, as NAME or NAME:TAG."`
	Archive  *os.File `arg:"" help:"The archive, plain or compressed with gzip, zstd or bzip2; - reads standard input."`
	CPUs     *int     `name:"cpus" env:"-" placeholder:"N" help:"CPUs of its sandboxes."`
	MemoryMB *int     `name:"memory-mib" env:"-" placeholder:"N" help:"Memory of its sandboxes."`
	Team     teamFlag `embed:""`
}

func (c *importCommand) Run(ctx context.Context, dir datadir.Dir) error {
	send, err := c.Team.caller(ctx, dir)
	if err != nil {
		return err
	}
	var build templatesapi.RequestedBuild
	if err := send(http.MethodPost, "/v3/templates", templatesapi.NewBuild{Name: c.Name, CPUCount: c.CPUs, MemoryMB: c.MemoryMB}, &build); err != nil {
		return err
	}
	// Any unique name will do for an upload, so the archive is read only once.
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(build.BuildID)))
	var link templatesapi.UploadLink
	if err := send(http.MethodGet, "/templates/"+build.TemplateID+"/files/"+hash, nil, &link); err != nil {
		return err
	}
	if err := upload(ctx, link.URL, c.Archive); err != nil {
		return err
	}
	path := "/templates/" + build.TemplateID + "/builds/" + build.BuildID
	if err := send(http.MethodPost, "/v2"+path, templatesapi.Plan{FromArchive: hash}, nil); err != nil {
		return err
	}
	for offset := 0; ; time.Sleep(50 * time.Millisecond) {
		var status templatesapi.BuildStatus
		if err := send(http.MethodGet, fmt.Sprintf("%s/status?logsOffset=%d", path, offset), nil, &status); err != nil {
			return err
		}
		if status.Reason != nil {
			return errors.New(status.Reason.Message)
		}
		for _, line := range status.Logs {
			fmt.Fprintln(os.Stderr, line)
		}
		offset += len(status.Logs)
		if status.Status == string(sandbox.BuildReady) {
			fmt.Println(build.TemplateID)
			return nil
		}
	}
}

func upload(ctx context.Context, url string, content io.Reader) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, content)
	if err != nil {
		return err
	}
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("uploading the archive: %s: %s", response.Status, reason)
	}
	return nil
}
