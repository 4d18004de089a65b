package blob

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func addState(t testing.TB, s *Store, key string, pages []byte) *State {
	t.Helper()
	err := s.AddState(t.Context(), States, key, &State{Image: "image", CPUs: 2, Memory: true}, func(dir string) error {
		return errors.Join(
			os.Mkdir(filepath.Join(dir, "fs"), 0o700),
			os.WriteFile(filepath.Join(dir, "fs", "empty"), nil, 0o600),
			os.WriteFile(filepath.Join(dir, "pages"), pages, 0o600))
	})
	if err != nil {
		t.Fatal(err)
	}
	return must(s.State(States, key))
}

func TestStateOutlivesTheStore(t *testing.T) {
	dir := t.TempDir()
	addState(t, must(Open(dir)), "one", []byte("memory"))
	state := must(must(Open(dir)).State(States, "one"))
	if err := state.Verify(); err != nil || state.Size() != 6 || state.Image != "image" || !state.Memory {
		t.Fatalf("%+v: %v", state, err)
	}
}

func TestDamageIsFound(t *testing.T) {
	pages := bytes.Repeat([]byte("page"), chunkSize/4+1000)
	flip := func(at int64) func(string) error {
		return func(path string) error {
			file := must(os.OpenFile(path, os.O_WRONLY, 0))
			_, err := file.WriteAt([]byte{0xff}, at)
			return errors.Join(err, file.Close())
		}
	}
	for name, c := range map[string]struct {
		file   string
		damage func(path string) error
	}{
		"first chunk":      {"pages", flip(0)},
		"last chunk":       {"pages", flip(int64(len(pages) - 1))},
		"cut":              {"pages", func(path string) error { return os.Truncate(path, chunkSize) }},
		"grown":            {"fs/empty", flip(0)},
		"missing":          {"fs/empty", os.Remove},
		"manifest":         {manifestName, flip(30)},
		"missing manifest": {manifestName, os.Remove},
	} {
		t.Run(name, func(t *testing.T) {
			s := must(Open(t.TempDir()))
			if err := c.damage(filepath.Join(addState(t, s, "one", pages).Dir, c.file)); err != nil {
				t.Fatal(err)
			}
			state, err := s.State(States, "one")
			if err == nil {
				err = state.Verify()
			}
			if !errors.Is(err, ErrDamaged) {
				t.Fatalf("got %v", err)
			}
		})
	}
}

func TestFailedSaveLeavesNothing(t *testing.T) {
	s, full := must(Open(t.TempDir())), errors.New("full")
	err := s.AddState(t.Context(), States, "one", &State{}, func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), full)
	})
	_, missing := s.State(States, "one")
	if left := must(os.ReadDir(s.TempDir())); !errors.Is(err, full) || !errors.Is(missing, fs.ErrNotExist) || len(left) > 0 {
		t.Fatal(err, missing, left)
	}
}

func TestKeysCannotNameOtherPaths(t *testing.T) {
	s := must(Open(t.TempDir()))
	addState(t, s, "one", nil)
	for _, key := range []string{"", ".", "..", "../states/one", "one/fs"} {
		if _, err := s.Path(Images, key); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: %v", key, err)
		}
		if err := s.Remove(States, key); err != nil {
			t.Errorf("%q: %v", key, err)
		}
	}
	if err := must(s.State(States, "one")).Verify(); err != nil {
		t.Fatal(err)
	}
}

func TestNewerManifestIsRefused(t *testing.T) {
	_, err := parseManifest(must(seal(State{Format: manifestFormat + 1})))
	if err == nil || !strings.Contains(err.Error(), "newer version") {
		t.Fatalf("got %v", err)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(must(seal(State{Format: manifestFormat, Files: []File{{Name: "pages", Size: 1, CRC32C: []uint32{7}}}})))
	f.Add([]byte(`{"state":null,"crc32c":0}`))
	f.Fuzz(func(t *testing.T, manifest []byte) {
		state, err := parseManifest(manifest)
		if err != nil {
			return
		}
		if again, err := parseManifest(must(seal(*state))); err != nil || again.Base != state.Base || again.Size() != state.Size() {
			t.Fatalf("%+v came back as %+v: %v", state, again, err)
		}
	})
}
