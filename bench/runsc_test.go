package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"hutch/test/harness"
)

// runscCommand gives, as a JSON array, a plain `runsc run` of one command on the
// base template's image. Its flags only keep it from leaving anything on the host.
func runscCommand(b *testing.B, server *harness.Server) string {
	dir := b.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	_, image, _ := strings.Cut(strings.TrimSpace(server.Output(b, "hutch", "images", "base")), "\t")
	spec, specErr := json.Marshal(specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: in("root")},
		Process: &specs.Process{
			Args: []string{"/bin/bash", "-l", "-c", "echo hi"},
			Env:  []string{"HOME=/home/user", "PATH=/usr/bin"},
			Cwd:  "/home/user",
			User: specs.User{UID: 1000, GID: 1000},
		},
		// An EROFS root with a writable layer on disk needs a gofer, and so a bind mount.
		Mounts: []specs.Mount{{Destination: "/mnt", Type: "bind", Source: in("root"), Options: []string{"bind", "ro"}}},
		Annotations: map[string]string{
			"dev.gvisor.spec.rootfs.source":  image,
			"dev.gvisor.spec.rootfs.type":    "erofs",
			"dev.gvisor.spec.rootfs.overlay": "dir=" + dir,
		},
	})
	command, commandErr := json.Marshal([]string{
		harness.Path(".cache", "bench", "runsc"), "--root=" + in("state"), "--overlay2=root:dir=" + dir,
		"--host-settings=ignore", "--gofer-network-namespace=new", "run", "--bundle=" + dir, fmt.Sprint("hutch-baseline-", os.Getpid()),
	})
	err := errors.Join(specErr, commandErr,
		os.Mkdir(in("root"), 0o755),
		os.WriteFile(in("config.json"), spec, 0o600))
	if err != nil {
		b.Fatal(err)
	}
	return string(command)
}
