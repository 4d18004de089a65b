// Package image makes root images: read-only EROFS files, in the subset that
// gVisor reads, from tar layers, OCI images and Debian's packages. Storing and
// naming them is left to the caller.
//
// Archives are hostile. They are never unpacked on the host: their entries go
// into a Tree in memory, where ".." and links cannot lead outside.
package image

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInvalid is wrapped by the errors that an image's content causes.
var ErrInvalid = errors.New("invalid image")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Limits bounds what may be added to a Tree, replaced and deleted files included.
type Limits struct {
	Bytes   int64
	Entries int
}

// DefaultLimits is what a server allows an image.
var DefaultLimits = Limits{Bytes: 32 << 30, Entries: 2_000_000}

const (
	maxName = 255
	maxPath = 4095
	// maxSteps bounds the names that one lookup visits, through links too.
	maxSteps = 512
)

// An inode may have several names, unless it is a directory.
type inode struct {
	mode     uint32
	uid, gid uint32
	mtime    time.Time
	content  *io.SectionReader // of a regular file
	target   string            // of a symbolic link
	children map[string]child  // of a directory
}

type child struct {
	*inode
	// layer is the last one that wrote this name or something below it. A
	// layer's deletions apply to earlier layers only.
	layer int
}

func (n *inode) is(kind uint32) bool { return n != nil && n.mode&unix.S_IFMT == kind }

func newDir(perm uint32) *inode {
	return &inode{mode: unix.S_IFDIR | perm, mtime: time.Unix(0, 0), children: map[string]child{}}
}

// A Tree is a root file system in the making.
type Tree struct {
	root    *inode
	layer   int
	limits  Limits
	used    Limits
	spool   *os.File // the content of added files, back to back
	spooler *bufio.Writer
	spooled int64
	base    *os.File
}

// NewTree returns an empty tree that keeps file content in tempDir until Close.
func NewTree(tempDir string, limits Limits) (*Tree, error) {
	spool, err := os.CreateTemp(tempDir, "spool")
	if err != nil {
		return nil, err
	}
	t := &Tree{root: newDir(0o755), limits: limits, spool: spool, spooler: bufio.NewWriterSize(spool, 1<<20)}
	if err := os.Remove(spool.Name()); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close frees the tree's scratch space.
func (t *Tree) Close() {
	_ = t.spool.Close()
	if t.base != nil {
		_ = t.base.Close()
	}
}

// charge counts one more entry of the given size against the limits.
func (t *Tree) charge(size int64) error {
	if t.used.Entries++; t.used.Entries > t.limits.Entries {
		return invalid("it has more than %d files", t.limits.Entries)
	}
	if size > t.limits.Bytes-t.used.Bytes {
		return invalid("it is larger than %d MiB", t.limits.Bytes>>20)
	}
	t.used.Bytes += blocks(size) * blockSize
	return nil
}

// walk returns what path leads to, or nil, following links as a process
// confined to the tree would. With create it makes missing directories.
func (t *Tree) walk(path string, create bool) (*inode, error) {
	trail := []*inode{t.root}
	names := strings.Split(path, "/")
	for steps := 0; len(names) > 0; steps++ {
		if steps > maxSteps {
			return nil, invalid("%q is too deep, or its links form a loop", path)
		}
		name, dir := names[0], trail[len(trail)-1]
		names = names[1:]
		switch {
		case name == "" || name == ".":
			continue
		case !dir.is(unix.S_IFDIR):
			return nil, invalid("%q leads through a file", path)
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
			continue
		}
		next := dir.children[name].inode
		if next == nil {
			if !create {
				return nil, nil
			}
			if err := t.charge(blockSize); err != nil {
				return nil, err
			}
			next = newDir(0o755)
		}
		if next.is(unix.S_IFLNK) {
			if strings.HasPrefix(next.target, "/") {
				trail = trail[:1]
			}
			names = slices.Concat(strings.Split(next.target, "/"), names)
			continue
		}
		if create {
			if err := t.link(dir, name, next); err != nil {
				return nil, err
			}
		}
		trail = append(trail, next)
	}
	return trail[len(trail)-1], nil
}

// mkdirAll returns the directory at path, which it makes if need be.
func (t *Tree) mkdirAll(path string) (*inode, error) {
	dir, err := t.walk(path, true)
	if err == nil && !dir.is(unix.S_IFDIR) {
		err = invalid("%q is not a directory", path)
	}
	return dir, err
}

// find is walk for callers to whom a broken path is a missing one.
func (t *Tree) find(path string) *inode {
	n, _ := t.walk(path, false)
	return n
}

func (t *Tree) link(dir *inode, name string, n *inode) error {
	if len(name) > maxName || strings.ContainsRune(name, 0) {
		return invalid("%.300q cannot be a file's name", name)
	}
	// A copy, or the key would keep the whole path in memory.
	dir.children[strings.Clone(name)] = child{n, t.layer}
	return nil
}
