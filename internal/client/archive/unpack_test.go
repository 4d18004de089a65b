package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

// hostile makes an archive from lines of a type flag, a name and perhaps a link's target.
func hostile(script string) *bytes.Buffer {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for line := range strings.Lines(script) {
		if fields := append(strings.Fields(line), ""); len(fields) > 2 {
			_ = out.WriteHeader(&tar.Header{Typeflag: fields[0][0], Name: fields[1], Linkname: fields[2], Mode: 0o6777})
		}
	}
	_ = out.Close()
	return &packed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzUnpackStaysInside(f *testing.F) {
	for _, script := range []string{
		"0 ../secret", "0 /secret", "5 a\n0 a/../../secret", "2 . ..", "1 a ../secret", "3 device\n6 fifo\n0 setuid",
		"2 a ..\n0 a/secret", "2 a ../secret\n0 a", "2 a .\n2 b a/..", "2 b a/..\n2 a .", "2 a .\n2 a/b ..", "2 a .\n5 a\n2 a/b ..",
		"5 a\n2 a/b ..\n1 c a/b", "5 a\n2 a .\n2 a/b ..", "5 a\n2 a/b .././..", "0 theirs", "5 theirs\n0 theirs/secret", "0 theirs/secret",
	} {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		outside := t.TempDir()
		inside, secret := filepath.Join(outside, "inside"), filepath.Join(outside, "secret")
		must(t, errors.Join(os.Mkdir(inside, 0o700), os.WriteFile(secret, []byte("kept"), 0o600), os.Symlink("..", inside+"/theirs")))
		root, err := os.OpenRoot(inside)
		must(t, err)
		defer root.Close()
		_ = Unpack(t.Context(), root, hostile(script), func(error) {})

		beside, _ := os.ReadDir(outside)
		if content, _ := os.ReadFile(secret); string(content) != "kept" || len(beside) != 2 {
			t.Fatalf("outside there is now %v, and %q", beside, content)
		}
		must(t, root.RemoveAll("theirs"))
		must(t, filepath.Walk(inside, func(name string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			if target, err := filepath.EvalSymlinks(name); err == nil && !strings.HasPrefix(target+"/", inside+"/") {
				t.Errorf("%s leads to %s", name, target)
			}
			if info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 {
				t.Errorf("%s is %s", name, info.Mode())
			}
			return nil
		}))
	})
}

func TestABrokenWriteLeavesWhatWasThere(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	must(t, root.WriteFile("old", []byte("whole"), 0o600))
	for _, name := range []string{"old", "new"} {
		if WriteFile(root, name, 0o600, io.MultiReader(strings.NewReader("part"), iotest.ErrReader(io.ErrUnexpectedEOF))) == nil {
			t.Errorf("writing %s succeeded", name)
		}
	}
	entries, _ := os.ReadDir(root.Name())
	if content, _ := root.ReadFile("old"); string(content) != "whole" || len(entries) != 1 {
		t.Errorf("there is now %v, and %q", entries, content)
	}
}
