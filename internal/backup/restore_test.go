package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hutch/internal/datadir"
	"hutch/internal/sandbox"
	"hutch/internal/store"
	"hutch/test/postgres"
)

func TestMain(m *testing.M) {
	defer postgres.Stop()
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// smallEntries has a team with a volume. Before the end come the extra entries.
func smallEntries(t testing.TB, extra ...*tar.Header) []byte {
	t.Helper()
	var entries bytes.Buffer
	w := &writer{files: tar.NewWriter(&entries), dir: t.TempDir()}
	var err error
	w.records, err = store.OpenCopy(t.Context(), w.dir)
	must(t, err)
	team := &sandbox.Team{Name: "kept"}
	must(t, w.records.CreateTeam(t.Context(), team))
	volume := &sandbox.Volume{ID: "v1", TeamID: team.ID, Name: "kept", Home: "old", NodeID: "old"}
	must(t, errors.Join(w.records.BeginVolume(t.Context(), volume), w.records.FinishVolume(t.Context(), volume)))

	size := header("volumes/v1/size", 0, 0o600)
	size.PAXRecords = map[string]string{sizeRecord: "8"}
	must(t, errors.Join(w.files.WriteHeader(size), addBytes(w.files, "volumes/v1/2", []byte("data")), w.addRecords()))
	for _, entry := range extra {
		must(t, w.files.WriteHeader(entry))
	}
	must(t, errors.Join(addBytes(w.files, endEntry, nil), w.files.Close()))
	return entries.Bytes()
}

func sealed(t testing.TB, entries []byte) []byte {
	t.Helper()
	var archive bytes.Buffer
	must(t, Seal(&archive, [32]byte{1}, "key", bytes.NewReader(entries)))
	return archive.Bytes()
}

func newTarget(t testing.TB) Target { return Target{DataDir: t.TempDir(), VolumeDir: t.TempDir()} }

// refuses also checks that nothing is left.
func refuses(t *testing.T, target Target, archive []byte, reason string) {
	t.Helper()
	if _, err := target.Restore(t.Context(), bytes.NewReader(archive)); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want an error with %q", err, reason)
	}
	data, _ := os.ReadDir(target.DataDir)
	volumes, _ := os.ReadDir(target.VolumeDir)
	if len(data) != 1 || data[0].Name() != "lock" || len(volumes) > 0 {
		t.Fatalf("a failed restore left %v and %v", data, volumes)
	}
}

func restores(t *testing.T, target Target, archive []byte) {
	t.Helper()
	_, err := target.Restore(t.Context(), bytes.NewReader(archive))
	must(t, err)
	dir, err := datadir.Open(target.DataDir)
	must(t, err)
	defer dir.Close()
	records, err := store.Open(t.Context(), filepath.Join(target.DataDir, datadir.Store), target.DatabaseURL)
	must(t, err)
	defer records.Close()
	use, useErr := records.VolumeUse(t.Context(), "v1", "")
	image, imageErr := os.ReadFile(filepath.Join(target.VolumeDir, "v1.ext4"))
	key, keyErr := dir.MasterKey()
	must(t, errors.Join(useErr, imageErr, keyErr))
	if use.Home != "local" || string(image) != "\x00\x00data\x00\x00" || key != [32]byte{1} {
		t.Errorf("restored the volume %+v with %q, and the key %x", use, image, key)
	}
}

func TestDamageIsFoundAndLeavesNothing(t *testing.T) {
	archive, target := sealed(t, smallEntries(t)), newTarget(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, at := range []int{0, len(archive) - 1, len(archive) - 5, random.IntN(len(archive)), random.IntN(len(archive)), random.IntN(len(archive))} {
		flipped := slices.Clone(archive)
		flipped[at] ^= 0x10
		refuses(t, target, flipped, "damaged")
		refuses(t, target, archive[:at], "damaged")
	}
	restores(t, target, archive)
}

func TestUnfinishedBackupIsRefused(t *testing.T) {
	entries := smallEntries(t)
	const endAndTrailer = 3 * 512
	refuses(t, newTarget(t), sealed(t, entries[:len(entries)-endAndTrailer]), "cut short")
}

func TestEntriesStayInTheirPlace(t *testing.T) {
	for _, entry := range []*tar.Header{
		header("blobs/../../escaped", 0, 0o600),
		header("master.key", 0, 0o600),
		{Typeflag: tar.TypeSymlink, Name: "blobs/images/a", Linkname: "/"},
		{Typeflag: tar.TypeLink, Name: "blobs/images/a", Linkname: "../store/hutch.db"},
	} {
		refuses(t, newTarget(t), sealed(t, smallEntries(t, entry)), "damaged")
	}
}

func TestRestoreIntoPostgreSQLReplacesNothing(t *testing.T) {
	archive, target := sealed(t, smallEntries(t)), newTarget(t)
	target.DatabaseURL = postgres.NewDatabase(t)
	refuses(t, target, archive[:len(archive)-1], "damaged")
	restores(t, target, archive)

	second := newTarget(t)
	second.DatabaseURL = target.DatabaseURL
	refuses(t, second, archive, "name an empty one")
	_, err := Target{DataDir: second.DataDir, VolumeDir: target.VolumeDir}.Restore(t.Context(), bytes.NewReader(archive))
	if _, statErr := os.Stat(filepath.Join(target.VolumeDir, "v1.ext4")); err == nil || statErr != nil {
		t.Errorf("restoring over a volume: %v, and then %v", err, statErr)
	}
}

func TestKilledRestoreIsNotServedAndCanBeRepeated(t *testing.T) {
	target := newTarget(t)
	killed, err := datadir.BeginRestore(target.DataDir)
	must(t, err)
	must(t, errors.Join(killed.KeepKeys([32]byte{2}, "other"), killed.Close()))
	if _, err := datadir.Open(target.DataDir); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Fatalf("opening it: %v", err)
	}
	restores(t, target, sealed(t, smallEntries(t)))
}

func FuzzUnpack(f *testing.F) {
	f.Add(smallEntries(f)[:2560])
	f.Fuzz(func(t *testing.T, entries []byte) {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, "root"), 0o700))
		root, err := os.OpenRoot(filepath.Join(dir, "root"))
		must(t, err)
		defer root.Close()
		head, err := unpack(t.Context(), io.LimitReader(bytes.NewReader(sealed(t, entries)), 1<<20), root, root)
		if beside, _ := os.ReadDir(dir); len(beside) != 1 || err == nil && head.APIKey != "key" {
			t.Fatalf("unpacked %+v, and left %v", head, beside)
		}
	})
}
