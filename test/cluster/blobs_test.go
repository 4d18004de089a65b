package cluster

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"hutch/internal/blob"
)

// testBlobs has several stores share a bucket, as nodes do.
func testBlobs(t *testing.T) {
	ctx, bucket := t.Context(), openBucket(t, "blobs")
	open := func(cacheBytes int64) *blob.Store { return openStore(t, bucket, cacheBytes) }
	wantObjects := func(dir string, want ...string) {
		t.Helper()
		objects, err := bucket.List(ctx, dir)
		must(t, err)
		if got := slices.Sorted(maps.Keys(objects)); !slices.Equal(got, want) {
			t.Fatalf("%s holds %q, want %q", dir, got, want)
		}
	}
	saver, reader := open(1<<30), open(1<<30)
	base, pack := addBase(t, saver, "root"), make([]byte, 33<<20)
	rand.Read(pack)
	save := func(key string, pack []byte) {
		must(t, saver.AddState(ctx, blob.States, key, &blob.State{Base: base}, fill(map[string][]byte{"memory": []byte(key), "empty": nil, "pack_a": pack})))
	}
	fetch := func(from *blob.Store, key string) fs.FileInfo {
		t.Helper()
		state, err := from.FetchState(ctx, key)
		must(t, err)
		for name, want := range map[string][]byte{"memory": []byte(key), "empty": nil, "pack_a": pack} {
			if got, err := os.ReadFile(filepath.Join(state.Dir, name)); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%s of %s came back wrong: %v", name, key, err)
			}
		}
		info, err := os.Stat(filepath.Join(state.Dir, "pack_a"))
		must(t, err)
		return info
	}

	save("one", pack)
	save("two", pack)
	if !os.SameFile(fetch(reader, "one"), fetch(reader, "two")) {
		t.Error("a pack was downloaded twice")
	}
	// Were a pack of a known name uploaded again, this would spoil the others.
	save("three", make([]byte, len(pack)))
	must(t, saver.DeleteState(ctx, "three"))
	must(t, reader.Fetch(ctx, blob.Images, base.Image))
	must(t, reader.Fetch(ctx, blob.Runtimes, base.Runtime))

	small := open(40 << 20)
	fetch(small, "one")
	fetch(small, "two")
	if cached := small.Cached(10); !slices.Equal(cached, []string{"two"}) {
		t.Errorf("a cache with room for one state has %q", cached)
	}

	cached, err := reader.State(blob.States, "one")
	must(t, err)
	must(t, fill(map[string][]byte{"memory": []byte("bad")})(cached.Dir))
	fetch(reader, "one")
	must(t, bucket.Write(ctx, "states/one/memory", []byte("bad")))
	if _, err := small.FetchState(ctx, "one"); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("a state that is damaged in the bucket gives %v", err)
	}

	before, after := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	must(t, saver.DeleteState(ctx, "one"))
	must(t, reader.SweepBucket(ctx, nil, after))
	fetch(open(1<<30), "two")
	if dropped, err := reader.DropDeleted(ctx); err != nil || !slices.Equal(dropped, []string{"one"}) {
		t.Errorf("another node's cache dropped %q: %v", dropped, err)
	}
	must(t, saver.DeleteState(ctx, "two"))
	wantObjects("states")
	must(t, reader.SweepBucket(ctx, nil, before))
	wantObjects("manifests", "two")
	must(t, reader.SweepBucket(ctx, []string{"pack_a", base.Image}, after))
	wantObjects("packs", "pack_a")
	wantObjects("images", base.Image)
	wantObjects("runtimes")
	must(t, reader.SweepBucket(ctx, nil, after))
	for _, dir := range []string{"packs", "images", "manifests", "deleted"} {
		wantObjects(dir)
	}
	if _, err := saver.FetchState(ctx, "two"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a deleted state gives %v", err)
	}
}
