package buildstep

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// pack makes an archive from entries such as "dir/", "file", "link -> target"
// and "name = original".
func pack(entries ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		h := &tar.Header{Typeflag: tar.TypeReg, Name: entry, Mode: 0o755}
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, " = "); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeLink, name, target
		} else if strings.HasSuffix(entry, "/") {
			h.Typeflag = tar.TypeDir
		}
		if err := w.WriteHeader(h); err != nil {
			panic(err)
		}
	}
	_ = w.Close()
	return out.Bytes()
}

// unpackInto returns the files and links that a COPY leaves in a fresh directory,
// whose "work" is the workdir.
func unpackInto(t *testing.T, src, dest string, archive []byte) ([]string, error) {
	root := t.TempDir()
	c, err := newCopier(strconv.Itoa(os.Getuid()), filepath.Join(root, "work"), src, dest, "", "")
	if err == nil {
		err = c.unpack(bytes.NewReader(archive))
	}
	var found []string
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			found = append(found, name)
		}
		return nil
	})
	return found, err
}

func TestWhereFilesGo(t *testing.T) {
	for _, c := range []struct{ src, dest, entries, want string }{
		{"a", "b", "a", "work/b"},
		{"d/a", "b/", "d/a", "work/b/a"},
		{"./a", ".", "a", "work/a"},
		{"l", "b", "l -> a", "work/b"},
		{"d/", "e", "d/,d/a,d/s/,d/s/b", "work/e/a,work/e/s/b"},
		{".", "e", "./,a,b = a", "work/e/a,work/e/b"},
		{"package*.json", "e", "package.json,package-lock.json", "work/e/package-lock.json,work/e/package.json"},
		{"src/**/*.py", "e", "src/a.py,src/p/b.py", "work/e/a.py,work/e/p/b.py"},
		{"app/[id]", "e", "app/[id]/,app/[id]/page", "work/e/page"},
		{`src\lib`, "e", "src/lib/,src/lib/a", "work/e/a"},
		{`.\src\*.py`, "e/", "src/a.py", "work/e/a.py"},
	} {
		got, err := unpackInto(t, c.src, c.dest, pack(strings.Split(c.entries, ",")...))
		if err != nil || !slices.Equal(got, strings.Split(c.want, ",")) {
			t.Errorf("COPY %s %s: got %q, %v; want %s", c.src, c.dest, got, err, c.want)
		}
	}
}

func TestNothingEscapes(t *testing.T) {
	for want, archive := range map[string][]byte{
		"out of the build context":  pack("../x"),
		"leads out":                 pack("d/../../x"),
		"through the link":          pack("l -> ..", "l/x"),
		"not a file of the archive": pack("x = ../outside"),
		"is a hard link":            pack("l -> ..", "m = l", "m/x"),
		"is empty":                  pack(),
		"reading the uploaded":      []byte("\x1f\x8bnot gzip"),
	} {
		got, err := unpackInto(t, ".", ".", archive)
		if err == nil || !strings.Contains(err.Error(), want) || slices.Contains(got, "x") {
			t.Errorf("got %q, %v; want an error with %q", got, err, want)
		}
	}
	if got, err := unpackInto(t, ".", ".", pack("l -> ../x", "l")); err != nil || !slices.Equal(got, []string{"work/l"}) {
		t.Errorf("a file over a link: got %q, %v", got, err)
	}
}

func FuzzCopyStaysInItsDestination(f *testing.F) {
	f.Add(".", "d/,d/a,l -> ..,d/b = d/a,l/x")
	f.Add(`d\*`, "d/l -> ../..,d/l,d/./l/x")
	f.Fuzz(func(t *testing.T, src, list string) {
		entries := strings.Split(list, ",")
		// Even an escape must stay inside the test's directory.
		if strings.Count(list, "..") > 3 || strings.Contains(list, "-> /") || !strconv.CanBackquote(list) ||
			slices.ContainsFunc(entries, func(e string) bool { return len(e) > 90 || strings.Contains(e, "/ ") }) {
			return
		}
		const dest = "a/b/c/dest"
		found, _ := unpackInto(t, src, dest, pack(entries...))
		for _, name := range found {
			if !strings.HasPrefix(name+"/", "work/"+dest+"/") {
				t.Errorf("%s was written", name)
			}
		}
	})
}
