package image

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/erofs"
)

// An image is the superblock's block, a table of extended inodes, and then each
// inode's content in whole blocks of its own, which the guest can map as it is.
// (The EROFS writers for Go cannot make hard links.)
const (
	blockBits = 12
	blockSize = 1 << blockBits
	rootNid   = blockSize >> erofs.InodeSlotBits
	nidStep   = erofs.InodeExtendedSize >> erofs.InodeSlotBits
)

var direntTypes = map[uint32]uint8{unix.S_IFREG: 1, unix.S_IFDIR: 2, unix.S_IFIFO: 5, unix.S_IFLNK: 7}

func blocks(size int64) int64 { return (size + blockSize - 1) / blockSize }

// placed is an inode with its place in the image.
type placed struct {
	*inode
	nid    uint64
	links  uint32
	parent *inode
	data   *io.SectionReader
}

// Write writes the tree as an EROFS image. Equal trees give equal bytes.
func (t *Tree) Write(w io.Writer) error {
	order, index := t.place()
	head := make([]byte, erofs.SuperBlockOffset)
	next := 1 + blocks(int64(len(order))*erofs.InodeExtendedSize)
	table := make([]byte, len(order)*erofs.InodeExtendedSize)
	for i, p := range order {
		switch {
		case p.is(unix.S_IFREG):
			p.data = io.NewSectionReader(p.content, 0, p.content.Size())
		case p.is(unix.S_IFDIR):
			p.data = section(encodeDir(p, index))
		default:
			p.data = section([]byte(p.target))
		}
		record := erofs.InodeExtended{
			Format: erofs.InodeLayoutExtended, Mode: uint16(p.mode), Size: uint64(p.data.Size()),
			Ino: uint32(i + 1), UID: p.uid, GID: p.gid, Nlink: p.links,
			Mtime: uint64(max(p.mtime.Unix(), 0)), MtimeNsec: uint32(p.mtime.Nanosecond()),
		}
		if record.Size > 0 {
			record.RawBlockAddr = uint32(next)
		}
		next += blocks(p.data.Size())
		record.MarshalBytes(table[i*erofs.InodeExtendedSize:])
	}
	super := erofs.SuperBlock{
		Magic: erofs.SuperBlockMagicV1, BlockSizeBits: blockBits, RootNid: rootNid,
		Inodes: uint64(len(order)), Blocks: uint32(next),
	}
	head = append(head, make([]byte, super.SizeBytes())...)
	super.MarshalBytes(head[erofs.SuperBlockOffset:])

	out := bufio.NewWriterSize(struct{ io.Writer }{w}, 1<<20)
	parts := []*io.SectionReader{section(head), section(table)}
	for _, p := range order {
		parts = append(parts, p.data)
	}
	var padding [blockSize]byte
	for _, part := range parts {
		if _, err := io.CopyN(out, part, part.Size()); err != nil {
			return err
		}
		if _, err := out.Write(padding[:-part.Size()&(blockSize-1)]); err != nil {
			return err
		}
	}
	return out.Flush()
}

func section(b []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(b), 0, int64(len(b)))
}

// place numbers the inodes, those of one directory together, and counts their names.
func (t *Tree) place() ([]*placed, map[*inode]*placed) {
	order := []*placed{{inode: t.root, nid: rootNid, links: 1, parent: t.root}}
	index := map[*inode]*placed{t.root: order[0]}
	for i := 0; i < len(order); i++ {
		dir := order[i]
		if !dir.is(unix.S_IFDIR) {
			continue
		}
		dir.links++
		for _, name := range slices.Sorted(maps.Keys(dir.children)) {
			n := dir.children[name].inode
			if index[n] == nil {
				index[n] = &placed{inode: n, nid: uint64(rootNid + len(order)*nidStep), parent: dir.inode}
				order = append(order, index[n])
			}
			index[n].links++
			if n.is(unix.S_IFDIR) {
				dir.links++
			}
		}
	}
	return order, index
}

// encodeDir lays out a directory: in each block, sorted entries and then their names.
func encodeDir(dir *placed, index map[*inode]*placed) []byte {
	entries := maps.Clone(dir.children)
	entries["."], entries[".."] = child{inode: dir.inode}, child{inode: dir.parent}
	var out []byte
	for names := slices.Sorted(maps.Keys(entries)); len(names) > 0; {
		count := 0
		for room := blockSize; count < len(names) && erofs.DirentSize+len(names[count]) <= room; count++ {
			room -= erofs.DirentSize + len(names[count])
		}
		out = append(out, make([]byte, -len(out)&(blockSize-1))...)
		nameOffset := count * erofs.DirentSize
		for _, name := range names[:count] {
			p := index[entries[name].inode]
			out = binary.LittleEndian.AppendUint64(out, p.nid)
			out = binary.LittleEndian.AppendUint16(out, uint16(nameOffset))
			out = append(out, direntTypes[p.mode&unix.S_IFMT], 0)
			nameOffset += len(name)
		}
		out = append(out, strings.Join(names[:count], "")...)
		names = names[count:]
	}
	return out
}

// Load makes an image that Write wrote the content of an empty tree.
func (t *Tree) Load(path string) error {
	// The reader closes its file, and the tree reads content until Close.
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	img, err := erofs.OpenImage(file)
	if err != nil {
		_ = file.Close()
		return err
	}
	defer img.Close()
	if t.base, err = os.Open(path); err != nil {
		return err
	}
	t.root, err = t.load(img, img.RootNid(), map[uint64]*inode{})
	return err
}

func (t *Tree) load(img *erofs.Image, nid uint64, seen map[uint64]*inode) (*inode, error) {
	if n := seen[nid]; n != nil {
		return n, nil
	}
	src, err := img.Inode(nid)
	if err != nil {
		return nil, err
	}
	if err := t.charge(int64(src.Size())); err != nil {
		return nil, err
	}
	n := &inode{
		mode: uint32(src.Mode()), uid: src.UID(), gid: src.GID(),
		mtime: time.Unix(int64(src.Mtime()), int64(src.MtimeNsec())),
	}
	seen[nid] = n
	switch {
	case src.IsRegular():
		var extent erofs.Extent
		extent, err = src.MapBlocks(0)
		n.content = io.NewSectionReader(t.base, int64(extent.ImageOff), int64(src.Size()))
	case src.IsSymlink():
		n.target, err = src.Readlink()
	case src.IsDir():
		n.children = map[string]child{}
		err = src.IterDirents(func(name string, _ uint8, nid uint64) error {
			if name == "." || name == ".." {
				return nil
			}
			c, err := t.load(img, nid, seen)
			if err != nil {
				return err
			}
			return t.link(n, name, c)
		})
	}
	return n, err
}
