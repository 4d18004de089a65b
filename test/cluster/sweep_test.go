package cluster

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"hutch/internal/blob"
	"hutch/test/harness"
)

func openStore(t *testing.T, bucket *blob.Bucket, cacheBytes int64) *blob.Store {
	store, err := blob.Open(t.TempDir())
	must(t, err)
	must(t, store.UseBucket(bucket, blob.Cache{Bytes: cacheBytes}))
	return store
}

// addBase gives a store an image with that content, and an engine build.
func addBase(t *testing.T, store *blob.Store, content string) blob.Base {
	base, scratch := blob.Base{Image: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Runtime: "engine"}, t.TempDir()
	must(t, fill(map[string][]byte{"image": []byte(content)})(scratch))
	_, err := store.LinkImage(filepath.Join(scratch, "image"), base.Image)
	must(t, err)
	must(t, store.AddDir(blob.Runtimes, base.Runtime, fill(map[string][]byte{"hutch-engine": {1}, "programs.erofs": {2}})))
	return base
}

func fill(files map[string][]byte) func(string) error {
	return func(dir string) error {
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
				return err
			}
		}
		return nil
	}
}

// interrupt runs first on a store of its own, and runs meanwhile just before the first
// of its requests that has the method and whose URL holds the text.
func interrupt(t *testing.T, prefix, method, text string, first func(*blob.Store) error, meanwhile func()) {
	t.Helper()
	const endpoint = "http://" + services + ":" + s3Port
	target, err := url.Parse(endpoint)
	must(t, err)
	proxy, reached, released := httputil.NewSingleHostReverseProxy(target), make(chan struct{}), make(chan struct{})
	reach, release := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(released) })
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == method && strings.Contains(r.URL.String(), text) {
			reach()
			<-released
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	defer release()
	bucket, err := blob.OpenBucket(strings.Replace(bucketURL(prefix), endpoint, front.URL, 1), 3*time.Minute)
	must(t, err)
	store, done := openStore(t, bucket, 1<<30), make(chan error, 1)
	go func() { done <- first(store) }()
	select {
	case <-reached:
	case err := <-done:
		t.Fatalf("there was no %s of %s: %v", method, text, err)
	}
	meanwhile()
	release()
	must(t, <-done)
}

// nextSecond returns a time that parts what the bucket has from what it will get.
func nextSecond() time.Time {
	since := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(since))
	return since
}

func testSweepRaces(t *testing.T) {
	const prefix = "races"
	ctx, bucket := t.Context(), openBucket(t, prefix)
	node := func() *blob.Store { return openStore(t, bucket, 1<<30) }
	wantWhole := func(key string) {
		t.Helper()
		reader := node()
		state, err := reader.FetchState(ctx, key)
		must(t, err)
		must(t, reader.Fetch(ctx, blob.Images, state.Image))
		must(t, reader.Fetch(ctx, blob.Runtimes, state.Runtime))
	}
	save := func(store *blob.Store, key string) error {
		files := map[string][]byte{"memory": []byte(key), "pack_" + key: make([]byte, 8<<20)}
		return store.AddState(ctx, blob.States, key, &blob.State{Base: addBase(t, store, key)}, fill(files))
	}

	// An upload has taken so long that all it has sent counts as old.
	interrupt(t, prefix, http.MethodPut, "/slow/memory", func(s *blob.Store) error { return save(s, "slow") }, func() {
		awaitObjects(t, bucket, "packs", "images", "runtimes")
		must(t, node().SweepBucket(ctx, nil, time.Now().Add(time.Hour)))
	})
	wantWhole("slow")

	// A whole pause comes between a sweep's reading of the manifests and its choice.
	since := nextSecond()
	sweep := func(s *blob.Store) error { return s.SweepBucket(ctx, nil, since) }
	interrupt(t, prefix, http.MethodGet, "images", sweep, func() { must(t, save(node(), "quick")) })
	wantWhole("quick")

	// An image that nothing needs is wanted again: before the sweep asks, and after.
	builder := node()
	for method, dir := range map[string]string{http.MethodHead: "/wanted/", http.MethodDelete: "/images/"} {
		image := addBase(t, builder, method).Image
		share := func() { must(t, builder.Share(ctx, blob.Images, image)) }
		share()
		since = nextSecond()
		interrupt(t, prefix, method, dir+image, sweep, share)
		if method == http.MethodDelete {
			must(t, builder.MendImages(ctx, []string{image}))
		}
		must(t, node().Fetch(ctx, blob.Images, image))
	}
}

func awaitObjects(t *testing.T, bucket *blob.Bucket, dirs ...string) {
	for _, dir := range dirs {
		harness.Eventually(t, func() error {
			objects, err := bucket.List(t.Context(), dir)
			return holds(len(objects) > 0, "%s is empty: %v", dir, err)
		})
	}
}
