package test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hutch/test/harness"
)

// TestInstalled needs `make installed`. The package's scripts and its service
// are tested by `make test-vm`.
func TestInstalled(t *testing.T) {
	t.Parallel()
	harness.OneMachine(t)
	for name, unpack := range map[string]string{
		"package": `dpkg-deb --extract *.deb "$0"`,
		"tarball": `tar -xzf *.tar.gz -C "$0/usr" --strip-components=1`,
		"clone":   `cp -a clone/. "$0/usr"`,
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			install := exec.Command("sh", "-c", `mkdir "$0/usr" && `+unpack, root)
			install.Dir = harness.Path(".cache", "installed")
			if output, err := install.CombinedOutput(); err != nil {
				t.Fatalf("%v (run make installed): %s", err, output)
			}
			s := harness.Start(t, harness.Options{Programs: filepath.Join(root, "usr", "bin"), Args: []string{"--pool-size=0"}})
			hutch := filepath.Join(s.Programs, "hutch")
			wantWithin(t, s.Output(t, hutch, "version"), "hutch "+strings.TrimSpace(s.Output(t, "packaging/version"))+" ")
			wantWithin(t, s.Output(t, "env", "COMP_LINE=hutch serve --pool", hutch), "--pool-size\n")

			box := s.Create(t, nil)
			box.Envd(t, http.MethodPost, "/files?path=notes.txt", []byte("kept"), "Content-Type", "application/octet-stream").Want(http.StatusOK)
			s.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/pause", nil).Want(http.StatusNoContent)
			s.API(t, http.MethodPost, "/v2/sandboxes/"+box.ID+"/connect", nil).Want(http.StatusCreated)
			wantWithin(t, box.Run(t, "echo $USER $(<notes.txt)"), "user kept\n")
		})
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	harness.OneMachine(t)
	s := harness.Shared(t)
	listen := "--listen=" + strings.TrimPrefix(s.URL, "http://")
	wantWithin(t, s.Output(t, "hutch", "doctor", listen), "ok    ports      this server runs at "+s.URL)

	alone, dir := filepath.Join(t.TempDir(), "hutch"), filepath.Join(t.TempDir(), "data")
	s.Output(t, "cp", "bin/hutch", alone)
	report := s.Refusal(t, "prlimit", "--nofile=4096", "env", "PATH=/nowhere", alone, "doctor", listen, "--data-dir", dir, "--image-cache", dir,
		"--disk-reserve-mib=4000000000", "--memory-reserve-mib=4000000000")
	for _, want := range []string{
		"ok    kernel", "ok    cgroups", "ok    network", "lower --memory-reserve-mib", "lower --disk-reserve-mib",
		"choose another address with --listen", "must lie beside hutch", "apt install mmdebstrap", "install e2fsprogs",
		"raise the server's hard limit", "4 of the checks failed",
	} {
		wantWithin(t, report, want)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the checks made the data directory")
	}
}
