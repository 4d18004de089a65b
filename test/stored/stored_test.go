// Package stored checks that what earlier versions stored still opens, whole.
//
// Each directory of testdata was written by one version, and never changes:
//
//	data.tar.zst    its data directory
//	backup.tar.zst  a backup that it made
//	answers.json    what its API said about them
//
// Images, engine builds and memory are too large to keep, so their files are empty.
package stored

import (
	"archive/tar"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"hutch/internal/auth"
	"hutch/internal/blob"
	"hutch/internal/datadir"
	"hutch/internal/secret"
	"hutch/internal/store"
	"hutch/test/harness"
	"hutch/test/postgres"
)

func TestMain(m *testing.M) { harness.Main(m) }

const secretName, secretValue, teamName = "kept", "hush", "acme"

// An answer is the reply to a GET.
type answer struct {
	Path       string          `json:"path"`
	Credential string          `json:"credential"`
	Body       json.RawMessage `json:"body"`
	// NotInBackup marks logs, and what was made after the backup.
	NotInBackup bool `json:"notInBackup,omitempty"`
}

func TestEarlierVersions(t *testing.T) {
	versions, err := filepath.Glob(harness.Path("test", "stored", "testdata", "*"))
	if len(versions) == 0 {
		t.Fatalf("there is no recording: %v", err)
	}
	for _, version := range versions {
		t.Run(filepath.Base(version)+"/data directory", func(t *testing.T) {
			s := harness.New(t, harness.Options{Args: []string{"--pool-size=0"}})
			unpack(t, filepath.Join(version, "data.tar.zst"), s.DataDir)
			checkHidden(t, s.DataDir)
			checkAnswers(t, s, version, false)
		})
		t.Run(filepath.Base(version)+"/backup into PostgreSQL", func(t *testing.T) {
			database := "--database-url=" + postgres.NewDatabase(t)
			s := harness.New(t, harness.Options{Args: []string{"--pool-size=0", database}})
			s.Output(t, "hutch", "restore", database, filepath.Join(version, "backup.tar.zst"))
			checkAnswers(t, s, version, true)
		})
	}
}

func checkAnswers(t *testing.T, s *harness.Server, version string, fromBackup bool) {
	// A server starts only with an image under its base template. This machine's will do.
	_, image, _ := strings.Cut(strings.TrimSpace(s.Output(t, "hutch", "images", "base")), "\t")
	for _, emptied := range glob(t, s.DataDir, "node/blobs/images/*") {
		must(t, errors.Join(os.Remove(emptied), os.Symlink(image, emptied)))
	}
	// One of these may have the name of today's.
	for _, emptied := range glob(t, s.DataDir, "node/blobs/runtimes/*") {
		must(t, os.RemoveAll(emptied))
	}
	s.Start(t)

	var answers []answer
	must(t, json.Unmarshal(read(t, filepath.Join(version, "answers.json")), &answers))
	for _, a := range answers {
		if !fromBackup || !a.NotInBackup {
			wantKept(t, a.Path, a.Body, get(t, s, a.Path, a.Credential))
		}
	}
}

func get(t *testing.T, s *harness.Server, path, credential string) json.RawMessage {
	t.Helper()
	return s.WithKey("").API(t, http.MethodGet, path, nil, "Authorization", "Bearer "+credential).Want(http.StatusOK).Body
}

// checkHidden reads what no route shows: every field of stored JSON, and a secret's value.
func checkHidden(t *testing.T, dir string) {
	for _, manifest := range glob(t, dir, "node/blobs/states/*/manifest.json") {
		var stored struct{ State json.RawMessage }
		state, err := blob.ReadState(filepath.Dir(manifest))
		must(t, errors.Join(err, json.Unmarshal(read(t, manifest), &stored)))
		wantKept(t, manifest, stored.State, state)
	}

	ctx, storeDir := t.Context(), filepath.Join(dir, datadir.Store)
	sandboxes, builds := specs(t, storeDir, "sandboxes"), specs(t, storeDir, "builds")
	records, err := store.Open(ctx, storeDir, "")
	must(t, err)
	defer records.Close()
	for id, spec := range sandboxes {
		sb, err := records.Sandbox(ctx, id)
		must(t, err)
		wantKept(t, "sandbox "+id, spec, sb.Spec)
	}
	for id, spec := range builds {
		build, err := records.Build(ctx, id)
		must(t, err)
		wantKept(t, "build "+id, spec, build.BuildSpec)
	}

	team, teamErr := records.Team(ctx, teamName)
	key, err := datadir.Dir(dir).MasterKey()
	must(t, errors.Join(teamErr, err))
	if value, err := secret.NewVault(records, auth.NewMaster(key).SecretsKey()).Reveal(ctx, team.ID, secretName); value != secretValue {
		t.Errorf("the secret is %q: %v", value, err)
	}
}

// specs reads a table's JSON by id, before any migration.
func specs(t *testing.T, storeDir, table string) (byID map[string]json.RawMessage) {
	db, err := sql.Open("sqlite", filepath.Join(storeDir, "hutch.db"))
	must(t, err)
	defer db.Close()
	var all []byte
	must(t, db.QueryRowContext(t.Context(), `SELECT json_group_object(id, json(spec)) FROM `+table).Scan(&all))
	if must(t, json.Unmarshal(all, &byID)); len(byID) == 0 {
		t.Fatalf("there are no %s", table)
	}
	return byID
}

// wantKept lets objects gain fields, and nothing else change.
func wantKept(t *testing.T, name string, then json.RawMessage, now any) {
	t.Helper()
	var before, after any
	encoded, err := json.Marshal(now)
	must(t, errors.Join(err, json.Unmarshal(then, &before), json.Unmarshal(encoded, &after)))
	if err := kept(name, before, after); err != nil {
		t.Error(err)
	}
}

func kept(name string, then, now any) (err error) {
	switch then := then.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for key := range then {
			// These two describe the server that answers.
			if key != "domain" && key != "envdVersion" {
				err = errors.Join(err, kept(name+"."+key, then[key], now[key]))
			}
		}
	case []any:
		now, _ := now.([]any)
		if len(now) != len(then) {
			return fmt.Errorf("%s was %v, and is %v", name, then, now)
		}
		for i := range then {
			err = errors.Join(err, kept(fmt.Sprintf("%s[%d]", name, i), then[i], now[i]))
		}
	default:
		if then != now {
			return fmt.Errorf("%s was %v, and is %v", name, then, now)
		}
	}
	return err
}

func unpack(t *testing.T, archive, dir string) {
	eachEntry(t, archive, func(entry *tar.Header, content []byte) {
		path := filepath.Join(dir, entry.Name)
		if entry.Typeflag == tar.TypeDir {
			must(t, os.MkdirAll(path, entry.FileInfo().Mode()))
		} else {
			must(t, os.WriteFile(path, content, entry.FileInfo().Mode()))
		}
	})
}

func eachEntry(t *testing.T, archive string, visit func(*tar.Header, []byte)) {
	file, err := os.Open(archive)
	must(t, err)
	defer file.Close()
	plain, err := zstd.NewReader(file)
	must(t, err)
	defer plain.Close()
	for files := tar.NewReader(plain); ; {
		entry, err := files.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		var content []byte
		if !isLarge(entry.Name) {
			content, err = io.ReadAll(files)
		}
		must(t, err)
		visit(entry, content)
	}
}

func isLarge(name string) bool {
	return strings.Contains(name, "blobs/images/") || strings.Contains(name, "blobs/runtimes/")
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
