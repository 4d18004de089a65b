package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/mattn/go-isatty"

	"hutch/internal/api"
	"hutch/internal/backup"
	"hutch/internal/datadir"
)

type backupCommand struct {
	File string `arg:"" help:"The file to write, or - for standard output."`
}

func (backupCommand) Help() string {
	return "Running sandboxes are saved for it, and go on running. The file holds the server's keys, so keep it private."
}

func (c *backupCommand) Run(ctx context.Context, dir datadir.Dir) error {
	if c.File == "-" {
		if isatty.IsTerminal(os.Stdout.Fd()) {
			return errors.New("a backup is not text: name a file, or redirect the output")
		}
		return reportBackup(fetchBackup(ctx, dir, os.Stdout))
	}
	// A rename would replace a device or a pipe with a file.
	if info, err := os.Stat(c.File); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one, or write to - and redirect that", c.File)
	}
	file, err := renameio.NewPendingFile(c.File, renameio.WithTempDir(filepath.Dir(c.File)), renameio.WithStaticPermissions(0o600))
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", c.File, failed.Err) // Its own path is a temporary one.
	} else if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // It has work only beside another error.
	summary, err := fetchBackup(ctx, dir, file)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return reportBackup(summary, err)
}

func reportBackup(summary string, err error) error {
	if err != nil {
		return fmt.Errorf("no backup was made: %w", err)
	}
	fmt.Fprintf(os.Stderr, "Made a backup (%s).\n", summary)
	return nil
}

func fetchBackup(ctx context.Context, dir datadir.Dir, archive io.Writer) (summary string, err error) {
	address, err := dir.AwaitServer(ctx)
	if err != nil {
		return "", err
	}
	masterKey, masterErr := dir.MasterKey()
	apiKey, apiErr := dir.APIKey()
	token, err := adminToken(dir)
	if err := errors.Join(masterErr, apiErr, err); err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.Local+"/admin/backup", nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := direct.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the server answered %s", response.Status)
	}
	if err := backup.Seal(archive, masterKey, apiKey, response.Body); err != nil {
		return "", err
	}
	var outcome api.BackupOutcome
	if err := json.Unmarshal([]byte(response.Trailer.Get(api.BackupTrailer)), &outcome); err != nil {
		return "", errors.New("the server stopped before the end")
	}
	if outcome.Error != "" {
		return "", errors.New(outcome.Error)
	}
	return outcome.Summary, nil
}

// serveBackup also clears what a crash during a backup left.
func (s *server) serveBackup(rest *api.Server) error {
	scratch := filepath.Join(string(s.dir.Dir), datadir.Store, "backups")
	rest.ServeBackup(backup.Source{Store: s.store, Control: s.control, ScratchDir: scratch}.Write)
	return errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700))
}
