//go:build record

package stored

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"hutch/internal/blob"
	"hutch/test/harness"
)

// TestRecord has the programs in bin/ write testdata/$NAME.
func TestRecord(t *testing.T) {
	version := harness.Path("test", "stored", "testdata", os.Getenv("NAME"))
	if err := os.Mkdir(version, 0o755); err != nil {
		t.Fatalf("set NAME to a new one: %v", err)
	}
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0", "--volume-size-mib=16"}})
	r := &recorder{t: t, server: s}
	r.fill()
	backup := filepath.Join(t.TempDir(), "backup")
	s.Output(t, "hutch", "backup", backup)

	// A restore checks every state, so one whose files are to be emptied comes after the backup.
	withMemory := r.pausedSandbox(true, harness.Object{
		"templateID": "base", "autoPause": true, "autoResume": harness.Object{"enabled": true},
		"iam": harness.Object{"tokens": harness.Object{"cloud": harness.Object{"audience": "sts.example.com", "tokenType": "JWT-SVID"}}},
		"network": harness.Object{
			"allowPublicTraffic": false, "maskRequestHost": "localhost:${PORT}", "httpsPorts": []int{8443},
			"allowOut": []string{"api.example.com"}, "denyOut": []string{"0.0.0.0/0"},
			"rules": harness.Object{"api.example.com": []harness.Object{{"transform": harness.Object{"headers": harness.Object{"X-Key": "${e2b.secrets.kept}"}}}}},
		},
	})
	r.ask("/sandboxes/"+withMemory, r.key, true)
	s.Stop(t)

	answers, err := json.MarshalIndent(r.answers, "", "  ")
	must(t, errors.Join(err, os.WriteFile(filepath.Join(version, "answers.json"), append(answers, '\n'), 0o644)))
	pack(t, filepath.Join(version, "backup.tar.zst"), func(add func(*tar.Header, []byte)) { eachEntry(t, backup, add) })
	pack(t, filepath.Join(version, "data.tar.zst"), func(add func(*tar.Header, []byte)) { eachFile(t, s.DataDir, add) })
}

type recorder struct {
	t       *testing.T
	server  *harness.Server
	key     string
	answers []answer
}

// fill makes one of each thing that users keep.
func (r *recorder) fill() {
	r.hutch("teams", "create", teamName, "--max-running=5", "--max-total=50", "--max-lifetime=24h")
	r.key = r.hutch("keys", "create", teamName, "--name=ci")
	team := r.server.WithKey(r.key)
	team.API(r.t, http.MethodPost, "/secrets", harness.Object{"name": secretName, "value": secretValue, "metadata": harness.Object{"a": "b"}}).Want(http.StatusCreated)

	var volume struct{ VolumeID, Token string }
	team.API(r.t, http.MethodPost, "/volumes", harness.Object{"name": "data"}).Want(http.StatusCreated).JSON(&volume)
	template := r.hutch("templates", "build", "app:v1", "--cpus=1", "--memory-mib=256", "--run=echo built >built")
	r.hutch("templates", "tag", "app:v1", "stable")
	var built struct{ Builds []struct{ BuildID string } }
	team.API(r.t, http.MethodGet, "/templates/"+template, nil).Want(http.StatusOK).JSON(&built)

	box := r.pausedSandbox(false, harness.Object{
		"templateID": "app:stable", "metadata": harness.Object{"job": "naïve\n"}, "envVars": harness.Object{"NAME": "value"},
		"autoPause": true, "autoPauseMemory": false, "allow_internet_access": true,
		"volumeMounts": []harness.Object{{"name": "data", "path": "/data"}},
	})

	admin := r.hutch("keys", "admin")
	r.ask("/admin/teams", admin, false)
	r.ask("/admin/teams/"+teamName+"/keys", admin, false)
	r.ask("/volumecontent/"+volume.VolumeID+"/file?path=/note.json", volume.Token, false)
	r.ask("/teams", r.server.Key, false)
	r.ask("/v2/sandboxes/"+box+"/logs", r.key, true)
	for _, path := range []string{
		"/.well-known/jwks.json", "/secrets", "/volumes", "/snapshots", "/sandboxes/" + box, "/v2/sandboxes?metadata=job%3Dna%C3%AFve%0A",
		"/templates/" + template, "/templates/app/tags", "/templates/" + template + "/builds/" + built.Builds[0].BuildID + "/status",
	} {
		r.ask(path, r.key, false)
	}
}

func (r *recorder) pausedSandbox(memory bool, settings harness.Object) (id string) {
	team := r.server.WithKey(r.key)
	box := &harness.Sandbox{Server: team}
	team.API(r.t, http.MethodPost, "/v2/sandboxes", settings).Want(http.StatusCreated).JSON(box)
	if !memory {
		box.Run(r.t, `echo '"on the volume"' >/data/note.json`)
		r.hutch("snapshot", "--no-memory", box.ID, "prepared:v2")
	}
	team.API(r.t, http.MethodPost, "/sandboxes/"+box.ID+"/pause", harness.Object{"memory": memory}).Want(http.StatusNoContent)
	return box.ID
}

func (r *recorder) hutch(args ...string) string {
	return strings.TrimSpace(r.server.Output(r.t, "env", append([]string{"E2B_API_KEY=" + r.key, "hutch"}, args...)...))
}

func (r *recorder) ask(path, credential string, notInBackup bool) {
	r.answers = append(r.answers, answer{Path: path, Credential: credential, Body: get(r.t, r.server, path, credential), NotInBackup: notInBackup})
}

// eachFile leaves out the primed states, which are a cache, and empties what is large.
func eachFile(t *testing.T, dir string, visit func(*tar.Header, []byte)) {
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, file fs.DirEntry, err error) error {
		must(t, err)
		if strings.Contains(name, "blobs/primed/") || !file.IsDir() && !file.Type().IsRegular() {
			return nil
		}
		info, err := file.Info()
		must(t, err)
		entry := &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: int64(info.Mode().Perm())}
		var content []byte
		if !file.IsDir() {
			entry.Typeflag = tar.TypeReg
			state, err := blob.ReadState(filepath.Join(dir, filepath.Dir(name)))
			if isMemory := err == nil && state.Memory && file.Name() != "manifest.json"; !isMemory && !isLarge(name) {
				content = read(t, filepath.Join(dir, name))
			}
		}
		visit(entry, content)
		return nil
	}))
}

func pack(t *testing.T, archive string, fill func(add func(*tar.Header, []byte))) {
	var packed bytes.Buffer
	compressed, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	must(t, err)
	files := tar.NewWriter(compressed)
	fill(func(entry *tar.Header, content []byte) {
		entry.Size = int64(len(content))
		must(t, files.WriteHeader(entry))
		_, err := files.Write(content)
		must(t, err)
	})
	must(t, errors.Join(files.Close(), compressed.Close()))
	must(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}
