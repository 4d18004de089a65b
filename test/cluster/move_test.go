//go:build soak

package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hutch/test/backedup"
	"hutch/test/harness"
	"hutch/test/postgres"
)

func TestMoveFromOneMachineAndBack(t *testing.T) {
	startSeaweed(t)
	dir, volumes, database := t.TempDir(), t.TempDir(), postgres.NewDatabase(t)
	archive, moved := filepath.Join(dir, "backup"), filepath.Join(dir, "moved")
	one := harness.Start(t, harness.Options{Args: []string{"--pool-size=0", "--volume-size-mib=64"}})
	work := backedup.Fill(t, one)
	one.Output(t, "hutch", "backup", archive)

	restore := []string{"restore", archive, "--data-dir", moved, "--database-url", database, "--volume-dir", volumes, "--bucket"}
	refused := func(prefix, reason string) {
		t.Helper()
		if said := one.Refusal(t, "hutch", append(restore, bucketURL(prefix))...); !strings.Contains(said, reason) {
			t.Fatalf("the restore said %s, want %q", said, reason)
		}
	}
	refused("probe", "not empty")

	// The last step fails, when all is uploaded.
	one.Output(t, "psql", database, "-c", "ALTER TABLE sandboxes ADD CONSTRAINT refuse CHECK (false)")
	refused("moved", "refuse")
	objects, err := openBucket(t, "moved").List(t.Context(), "")
	images, _ := filepath.Glob(filepath.Join(volumes, "*.ext4"))
	if err != nil || len(objects)+len(images) > 0 {
		t.Fatalf("a failed restore left %v and %v, %v", objects, images, err)
	}
	one.Output(t, "psql", database, "-c", "ALTER TABLE sandboxes DROP CONSTRAINT refuse")
	one.Output(t, "hutch", append(restore, bucketURL("moved"))...)

	masterKey, err := os.ReadFile(filepath.Join(moved, "master.key"))
	must(t, err)
	must(t, os.RemoveAll(moved))
	control := newMember(t, "control", "moved", "--role=control", "--database-url="+database, "--stop-grace=1s", "--master-key="+string(masterKey))
	node := newMember(t, "node", "moved", "--role=node", "--join="+control.ip+clusterPort, "--volume-dir="+volumes, "--pool-size=0", "--drain-timeout=1m")
	node.LaunchNode(t)
	control.Start(t)
	node.awaitReady(t)

	control.Output(t, "hutch", "backup", archive)
	work.CheckRestored(t, control.Server)

	control.Output(t, "hutch", "restore", archive, "--data-dir", moved)
	work.CheckRestored(t, harness.Start(t, harness.Options{Args: slices.Clone(one.Args), DataDir: moved}))
}
