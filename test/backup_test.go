package test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hutch/test/backedup"
	"hutch/test/harness"
)

func TestBackupOfALiveServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	archive, restored := filepath.Join(dir, "my backup.tar.zst"), filepath.Join(dir, "restored")
	source := harness.Start(t, harness.Options{Args: []string{"--pool-size=0", "--volume-size-mib=64"}})
	work := backedup.Fill(t, source)

	source.Output(t, "hutch", "backup", archive)
	if info, err := os.Stat(archive); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the backup, which holds keys, is %v, %v", info, err)
	}
	work.CheckUndisturbed(t)
	// Those of the paused sandbox and of the snapshot stay.
	states := blobsOn(t, source, "states", 2)

	if said := source.Refusal(t, "hutch", "restore", archive); !strings.Contains(said, "in use") {
		t.Errorf("restoring over a running server: %s", said)
	}
	source.Output(t, "hutch", "restore", "--data-dir", restored, archive)
	if said := source.Refusal(t, "hutch", "restore", "--data-dir", restored, archive); !strings.Contains(said, "replaces nothing") {
		t.Errorf("restoring twice: %s", said)
	}
	packs, err := filepath.Glob(filepath.Join(restored, "node/blobs/states/*/*pack_*"))
	noError(t, err)
	if !slices.ContainsFunc(packs, func(pack string) bool {
		var stat syscall.Stat_t
		return syscall.Stat(pack, &stat) == nil && stat.Nlink > 1
	}) {
		t.Errorf("the snapshot and its sandbox share none of %q", packs)
	}
	work.CheckRestored(t, harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}, DataDir: restored}))

	// A backup that fails names the cause, and keeps the one before.
	for _, state := range states {
		noError(t, os.WriteFile(filepath.Join(state, "manifest.json"), []byte(rand.Text()), 0))
	}
	source.API(t, http.MethodDelete, "/sandboxes/"+work.Running.ID, nil).Want(http.StatusNoContent)
	noError(t, os.WriteFile(archive, []byte("earlier"), 0))
	said := source.Refusal(t, "hutch", "backup", archive)
	if !strings.Contains(said, "damaged") || !strings.Contains(said, work.Paused.ID) && !strings.Contains(said, "snapshot") {
		t.Errorf("backing up damaged states: %s", said)
	}
	kept, err := os.ReadFile(archive)
	left, _ := os.ReadDir(dir)
	if string(kept) != "earlier" || len(left) != 2 {
		t.Errorf("a failed backup left %s", fmt.Sprint(left, len(kept), err))
	}
}
