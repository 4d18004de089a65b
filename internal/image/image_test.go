package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/erofs"
	"pgregory.net/rapid"
)

type entry struct {
	tar.Header
	text string
}

func file(name, text string) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(text))}, text}
}

func special(kind byte, name, target string) entry {
	return entry{Typeflag: kind, Name: name, Linkname: target, Mode: 0o755}
}

func archive(entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		if err := w.WriteHeader(&e.Header); err != nil {
			panic(err)
		}
		_, _ = w.Write([]byte(e.text))
	}
	_ = w.Close()
	return out.Bytes()
}

func newTree(t testing.TB, limits Limits, layers ...[]byte) *Tree {
	t.Helper()
	tree, err := NewTree(t.TempDir(), limits)
	must(t, err)
	t.Cleanup(tree.Close)
	for _, layer := range layers {
		must(t, tree.Apply(bytes.NewReader(layer), OCILayer))
	}
	return tree
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reread passes a tree through an image and gVisor's reader.
func reread(t testing.TB, tree *Tree) *Tree {
	t.Helper()
	written, err := tree.WriteFile(t.TempDir())
	must(t, err)
	loaded := newTree(t, DefaultLimits)
	must(t, loaded.Load(written.Path))
	return loaded
}

// listing maps each path to a file's text, a link's target or "/".
func listing(tree *Tree) map[string]string {
	out := map[string]string{}
	var visit func(string, *inode)
	visit = func(prefix string, dir *inode) {
		for name, c := range dir.children {
			switch path := prefix + name; {
			case c.is(unix.S_IFDIR):
				out[path] = "/"
				visit(path+"/", c.inode)
			case c.is(unix.S_IFLNK):
				out[path] = "-> " + c.target
			case c.is(unix.S_IFREG):
				text := make([]byte, c.content.Size())
				_, _ = c.content.ReadAt(text, 0)
				out[path] = string(text)
			}
		}
	}
	visit("", tree.root)
	return out
}

func expect(t *testing.T, tree *Tree, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, listing(reread(t, tree))); diff != "" {
		t.Error(diff)
	}
}

func TestMetadataComesThrough(t *testing.T) {
	su := file("su", "program")
	su.Mode, su.Uid, su.Gid = 0o6751, 100_000, 7
	written, err := newTree(t, DefaultLimits, archive(su, special(tar.TypeLink, "twin", "./su"))).WriteFile(t.TempDir())
	must(t, err)
	f, err := os.Open(written.Path)
	must(t, err)
	img, err := erofs.OpenImage(f)
	must(t, err)
	defer img.Close()
	root, err := img.Inode(img.RootNid())
	must(t, err)
	nid, err := root.Lookup("su")
	must(t, err)
	twin, err := root.Lookup("twin")
	must(t, err)
	n, err := img.Inode(nid)
	must(t, err)
	if got := fmt.Sprintf("%o %d:%d %d %t", n.Mode(), n.UID(), n.GID(), n.Nlink(), nid == twin); got != "106751 100000:7 2 true" {
		t.Errorf("mode, owner, links, same inode: %s", got)
	}
}

func TestAnyDirectoryRoundTrips(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		sizes := rapid.MapOfN(rapid.StringMatching(`[!-\-0-zé]{1,120}`), rapid.SampledFrom([]int{0, 1, 4095, 4096, 4097}), 0, 150).Draw(r, "files")
		want := map[string]string{}
		var entries []entry
		for name, size := range sizes {
			want[name] = strings.Repeat(name, size)[:size]
			entries = append(entries, file(name, want[name]))
		}
		tree := newTree(t, DefaultLimits, archive(entries...))
		if !maps.Equal(want, listing(reread(t, tree))) {
			r.Fatal("the image differs from the archive")
		}
	})
}

func TestLayersDeleteOnlyWhatCameBefore(t *testing.T) {
	expect(t, newTree(t, DefaultLimits,
		archive(file("gone", "1"), file("d/old", "1"), file("d/sub/old", "1"), file("kept", "1"), special(tar.TypeLink, "twin", "kept")),
		archive(file(".wh.gone", ""), file("d/sub/new", "2"), file("d/.wh..wh..opq", ""), file("kept", "2"), file(".wh.kept", "")),
	), map[string]string{"d": "/", "d/sub": "/", "d/sub/new": "2", "kept": "2", "twin": "1"})
}

func TestDeletionsBelowAReplacedDirectoryAreNoFault(t *testing.T) {
	expect(t, newTree(t, DefaultLimits,
		archive(file("a/x", "1"), file("a/sub/y", "1"), file("b/x", "1"), file("lib/x", "1")),
		archive(file("a", "2"), file("a/.wh.x", ""), file("a/sub/.wh.y", ""), special(tar.TypeSymlink, "b", "lib"), file("b/.wh.x", "")),
	), map[string]string{"a": "2", "b": "-> lib", "lib": "/", "lib/x": "1"})
}

func TestOverlayDeletions(t *testing.T) {
	tree := reread(t, newTree(t, DefaultLimits, archive(file("a", "1"), file("b/x", "1"), file("d/old", "1"), file("e/old", "1"))))
	opaque := special(tar.TypeDir, "./d/", "")
	opaque.PAXRecords = map[string]string{opaqueRecord: "y"}
	must(t, tree.Apply(bytes.NewReader(archive(
		special(tar.TypeDir, "./", ""), special(tar.TypeChar, "./a", ""), special(tar.TypeLink, "./b", "./a"),
		opaque, file("./d/new", "2"), special(tar.TypeDir, "./e/", ""), file("./e/.wh.old", "2"),
	)), OverlayLayer))
	expect(t, tree, map[string]string{"d": "/", "d/new": "2", "e": "/", "e/old": "1", "e/.wh.old": "2"})
}

func TestLinksStayInside(t *testing.T) {
	expect(t, newTree(t, DefaultLimits, archive(
		special(tar.TypeSymlink, "up", "../../.."), file("up/a", "1"),
		special(tar.TypeSymlink, "d/abs", "/"), file("d/abs/b", "2"), file("/c", "3"),
	)), map[string]string{"up": "-> ../../..", "a": "1", "d": "/", "d/abs": "-> /", "b": "2", "c": "3"})
}

func TestBadArchivesAreRefused(t *testing.T) {
	for want, layer := range map[string][]byte{
		`contains ".."`:           archive(file("a/../../x", "")),
		"not a file of the image": archive(special(tar.TypeLink, "x", "/missing")),
		"is a hard link":          archive(special(tar.TypeDir, "d", ""), special(tar.TypeLink, "d/self", "d")),
		"form a loop":             archive(special(tar.TypeSymlink, "a", "a"), file("a/x", "")),
		"is not a directory":      archive(file("a", ""), file("a/x", "")),
		"the root is not":         archive(file(".", "")),
		"cannot be a file's name": archive(file(strings.Repeat("n", 256), "")),
		"more than 20 files":      archive(file(strings.Repeat("d/", 30)+"x", "")),
		"larger than 1 MiB":       archive(file("x", strings.Repeat("0", 2<<20)))[:1024],
		"unexpected EOF":          archive(file("x", strings.Repeat("0", 5000)))[:2048],
		"reading a tar archive":   bytes.Repeat([]byte("text"), 500),
	} {
		err := newTree(t, Limits{Bytes: 1 << 20, Entries: 20}).Apply(bytes.NewReader(layer), OCILayer)
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an invalid image with %q", err, want)
		}
	}
}

func TestPrepare(t *testing.T) {
	tree := newTree(t, DefaultLimits, archive(
		file("usr/local/bin/bash", "bash"), file("etc/passwd", "node:x:1000:1000::/home/node:/bin/sh"),
		special(tar.TypeSymlink, "etc/resolv.conf", "/run/missing"), file("etc/profile", "PATH=/bin\n"),
	))
	must(t, tree.Prepare())
	once := listing(tree)
	for name, want := range map[string]string{
		"bin/bash": "-> /usr/local/bin/bash", "etc/passwd": "\nuser:x:1001:1000:", "etc/resolv.conf": resolvConf, "etc/profile": restorePath,
	} {
		if !strings.Contains(once[name], want) {
			t.Errorf("%s is %q, without %q", name, once[name], want)
		}
	}
	must(t, tree.Prepare())
	expect(t, tree, once)

	if err := newTree(t, DefaultLimits, archive(file("app", ""))).Prepare(); err == nil || !strings.Contains(err.Error(), "no /bin/bash") {
		t.Errorf("an image with no shell: %v", err)
	}
}

func FuzzApply(f *testing.F) {
	f.Add(archive(file("a/b", "text"), special(tar.TypeSymlink, "l", "a"), special(tar.TypeLink, "l/c", "a/b"), file("a/.wh.b", "")))
	f.Add(archive(file("bin/bash", ""), file("etc/passwd", "user:x:0"), special(tar.TypeChar, "c", ""), file(".wh..wh..opq", "")))
	f.Fuzz(func(t *testing.T, layer []byte) {
		tree := newTree(t, Limits{Bytes: 1 << 20, Entries: 100})
		err := errors.Join(tree.Apply(bytes.NewReader(layer), OCILayer), tree.Apply(bytes.NewReader(layer), OverlayLayer))
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		_ = tree.Prepare()
		expect(t, tree, listing(tree))
	})
}
