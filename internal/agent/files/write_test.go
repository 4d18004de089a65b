package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// An upload must land where the kernel would have put a plain write.
func FuzzLinksResolveAsInTheKernel(f *testing.F) {
	for _, seed := range [][3]string{
		{"a", "b", "file"}, {"a", "b", "a"}, {"d/a", "../new", "d/d"}, {"b/a", "../file", "d/d"},
		{"a", "/d/b", "./new"}, {"a", "file/x", "."}, {"a", "b/../file", "d/d"}, {"a", "file/", "b"},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, name, a, b string) {
		root := t.TempDir()
		if err := os.MkdirAll(root+"/d/d", 0o700); err != nil {
			t.Fatal(err)
		}
		// Every directory has a file and the two links, whose targets may be invalid.
		for _, directory := range []string{root, root + "/d", root + "/d/d"} {
			if err := os.WriteFile(directory+"/file", nil, 0o600); err != nil {
				t.Fatal(err)
			}
			for link, target := range map[string]string{"/a": a, "/b": b} {
				if strings.HasPrefix(target, "/") {
					target = root + target
				}
				_ = os.Symlink(target, directory+link)
			}
		}
		path := root + filepath.Clean("/"+name)
		var got, want unix.Stat_t
		target, err := followLastLinks(path, &got)
		wantErr := unix.Stat(path, &want)
		if (err == nil) != (wantErr == nil) || err == nil && (got.Ino != want.Ino || got.Dev != want.Dev) {
			t.Fatalf("%q leads to %q (%v), but the kernel finds inode %d (%v)", path, target, err, want.Ino, wantErr)
		}
	})
}
