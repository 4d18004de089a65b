package image

import (
	"archive/tar"
	"errors"
	"io"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Format says how a tar stream marks what it deletes from earlier layers.
type Format int

const (
	// OCILayer marks deletions with names that begin with ".wh.".
	OCILayer Format = iota
	// OverlayLayer is the upper directory of an overlay: a deletion is a
	// character device, and an attribute marks a directory that was replaced.
	OverlayLayer
)

const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
	opaqueRecord   = "SCHILY.xattr.trusted.overlay.opaque"
)

// Apply lays an uncompressed tar stream over the tree. Device nodes and extended
// attributes are dropped, because gVisor's reader supports neither.
func (t *Tree) Apply(layer io.Reader, format Format) error {
	t.layer++
	a := applier{t, tar.NewReader(layer), format, map[string]bool{}, map[*inode]bool{}}
	for {
		header, err := a.archive.Next()
		if errors.Is(err, io.EOF) {
			return t.spooler.Flush()
		}
		if err != nil {
			return invalid("reading a tar archive: %v", err)
		}
		if err := a.add(header); err != nil {
			return err
		}
	}
}

type applier struct {
	*Tree
	archive *tar.Reader
	format  Format
	devices map[string]bool // a hard link to one of these is a device too
	cleared map[*inode]bool
}

func cleanName(name string) (string, error) {
	if len(name) > maxPath {
		return "", invalid("the path %.100q... is too long", name)
	}
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", invalid("the path %q contains \"..\"", name)
	}
	return path.Clean("/" + name), nil
}

func (a *applier) add(h *tar.Header) error {
	size := h.Size
	if h.Typeflag == tar.TypeDir || h.Typeflag == tar.TypeSymlink {
		size = blockSize
	}
	if err := a.charge(max(size, 0)); err != nil || h.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	full, err := cleanName(h.Name)
	if err != nil {
		return err
	}
	parent, name := path.Split(full)
	hidden, isWhiteout := strings.CutPrefix(name, whiteoutPrefix)
	if isWhiteout = isWhiteout && a.format == OCILayer; isWhiteout && a.hasReplaced(parent) {
		return nil
	}
	dir, err := a.mkdirAll(parent)
	if err != nil {
		return err
	}
	if isWhiteout {
		if name == opaqueName {
			a.clear(dir)
		} else {
			a.hide(dir, hidden)
		}
		return nil
	}
	n, err := a.read(h)
	if err != nil {
		return err
	}
	old := dir.children[name].inode
	switch {
	case name == "" && !n.is(unix.S_IFDIR):
		return invalid("the root is not a directory")
	case name == "":
		old = a.root
	case n == nil:
		a.devices[full] = true
		delete(dir.children, name)
		return nil
	}
	if n.is(unix.S_IFDIR) && old.is(unix.S_IFDIR) {
		n.children = old.children
		*old = *n
		n = old
		if a.format == OverlayLayer && h.PAXRecords[opaqueRecord] == "y" {
			a.clear(n)
		}
	}
	if name == "" {
		return nil
	}
	return a.link(dir, name, n)
}

// read returns the inode that a header stands for, or nil for a device.
func (a *applier) read(h *tar.Header) (*inode, error) {
	if h.Uid < 0 || h.Uid >= math.MaxUint32 || h.Gid < 0 || h.Gid >= math.MaxUint32 {
		return nil, invalid("%q has the owner %d:%d", h.Name, h.Uid, h.Gid)
	}
	n := &inode{mode: uint32(h.Mode & 0o7777), uid: uint32(h.Uid), gid: uint32(h.Gid), mtime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		n.mode |= unix.S_IFREG
		n.content = io.NewSectionReader(a.spool, a.spooled, h.Size)
		a.spooled += h.Size
		if _, err := a.spooler.ReadFrom(a.archive); err != nil {
			return nil, blameInput(err, strconv.Quote(h.Name))
		}
	case tar.TypeDir:
		n.mode |= unix.S_IFDIR
		n.children = map[string]child{}
	case tar.TypeSymlink:
		if h.Linkname == "" || len(h.Linkname) > maxPath {
			return nil, invalid("the link %q has an empty or overlong target", h.Name)
		}
		n.mode, n.target = unix.S_IFLNK|0o777, strings.Clone(h.Linkname)
	case tar.TypeFifo:
		n.mode |= unix.S_IFIFO
	case tar.TypeLink:
		return a.linked(h)
	case tar.TypeChar, tar.TypeBlock:
		return nil, nil
	default:
		return nil, invalid("%q has the unknown type %q", h.Name, h.Typeflag)
	}
	return n, nil
}

func (a *applier) linked(h *tar.Header) (*inode, error) {
	target, err := cleanName(h.Linkname)
	if err != nil {
		return nil, err
	}
	var n *inode
	if dir := a.find(path.Dir(target)); dir != nil {
		n = dir.children[path.Base(target)].inode
	}
	if n.is(unix.S_IFDIR) || n == nil && !a.devices[target] {
		return nil, invalid("%q is a hard link to %q, which is not a file of the image", h.Name, h.Linkname)
	}
	return n, nil
}

// hasReplaced reports whether this layer has put a file or a link in the way to a
// directory. What earlier layers had there is then gone already.
func (a *applier) hasReplaced(dir string) bool {
	at := child{inode: a.root}
	for name := range strings.FieldsFuncSeq(dir, func(r rune) bool { return r == '/' }) {
		if at = at.children[name]; !at.is(unix.S_IFDIR) {
			return at.layer == a.layer
		}
	}
	return false
}

// hide removes what earlier layers put at a name.
func (a *applier) hide(dir *inode, name string) {
	if c := dir.children[name]; c.layer < a.layer {
		delete(dir.children, name)
	} else if c.is(unix.S_IFDIR) {
		a.clear(c.inode)
	}
}

// clear removes what earlier layers put in a directory. It visits each one once,
// so that repeated markers cost nothing.
func (a *applier) clear(dir *inode) {
	if a.cleared[dir] {
		return
	}
	a.cleared[dir] = true
	for name := range dir.children {
		a.hide(dir, name)
	}
}
