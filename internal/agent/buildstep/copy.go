package buildstep

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// maxEntries bounds an archive's files. The sandbox's disk bounds their size.
const maxEntries = 1_000_000

// A copier unpacks the archive of a COPY step, whose names are relative to the
// build context.
type copier struct {
	owner account
	// roots are what the source may mean in the archive, the most literal first.
	roots []string
	dest  string
	// intoDest is set if a single file goes inside dest, rather than becoming it.
	intoDest bool
	mode     *uint32

	// What the archive has made so far, by its names.
	links map[string]bool
	files map[string]string
	// dirs are known to exist.
	dirs   map[string]bool
	buffer *bufio.Reader
}

func newCopier(user, workdir, src, dest, owner, mode string) (*copier, error) {
	if strings.Contains(dest, `\`) {
		return nil, fmt.Errorf("the destination %s has a backslash; paths in a sandbox use /", dest)
	}
	who, err := lookup(user)
	if err != nil {
		return nil, err
	}
	slashed := path.Clean(strings.ReplaceAll(src, `\`, "/"))
	c := &copier{
		roots: []string{path.Clean(src), slashed}, dest: who.resolve(workdir, dest),
		links: map[string]bool{}, files: map[string]string{}, dirs: map[string]bool{},
		buffer: bufio.NewReaderSize(nil, 1<<20),
	}
	for _, pattern := range []string{slashed, c.roots[0]} {
		if glob := strings.IndexAny(pattern, "*?[{("); glob >= 0 {
			c.roots = append(c.roots, path.Dir(pattern[:glob]+"x"))
		}
	}
	info, err := os.Stat(c.dest)
	c.intoDest = err == nil && info.IsDir() || strings.HasSuffix(dest, "/") || path.Base(dest) == "."
	if mode != "" {
		bits, err := strconv.ParseUint(mode, 8, 12)
		if err != nil {
			return nil, fmt.Errorf("%q is not an octal mode", mode)
		}
		c.mode = new(uint32(bits))
	}
	c.owner, err = lookup(cmp.Or(owner, user))
	return c, err
}

func (c *copier) unpack(upload io.Reader) error {
	buffered := bufio.NewReaderSize(upload, 1<<20)
	var plain io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if plain, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("reading the uploaded archive: %w", err)
		}
	}
	archive := tar.NewReader(plain)
	for count := 0; count <= maxEntries; count++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && count == 0:
			return errors.New("the uploaded archive is empty")
		case errors.Is(err, io.EOF):
			// The checksum comes last, after some padding.
			if _, err := io.CopyN(io.Discard, plain, 1<<20); err != nil && !errors.Is(err, io.EOF) {
				return fmt.Errorf("reading the uploaded archive: %w", err)
			}
			return nil
		case err != nil:
			return fmt.Errorf("reading the uploaded archive: %w", err)
		}
		if err := c.add(header, archive); err != nil {
			return fmt.Errorf("%.500q: %w", header.Name, err)
		}
	}
	return fmt.Errorf("the uploaded archive has more than %d files", maxEntries)
}

// place says where an entry goes.
func (c *copier) place(name string, isDir bool) (string, error) {
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if c.links[parent] {
			return "", fmt.Errorf("its path leads through the link %q", parent)
		}
	}
	for _, root := range c.roots {
		switch {
		case name == root && !isDir && c.intoDest:
			return path.Join(c.dest, path.Base(name)), nil
		case name == root:
			return c.dest, nil
		case root == ".":
			return path.Join(c.dest, name), nil
		case strings.HasPrefix(name, root+"/"):
			return path.Join(c.dest, name[len(root):]), nil
		}
	}
	return "", fmt.Errorf("it is not under the source %q", c.roots[0])
}

func (c *copier) add(h *tar.Header, content io.Reader) error {
	if h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if path.IsAbs(h.Name) || len(h.Name) > syscall.PathMax || slices.Contains(strings.Split(h.Name, "/"), "..") {
		return errors.New("its path leads out of the build context")
	}
	name := path.Clean(h.Name)
	target, err := c.place(name, h.Typeflag == tar.TypeDir)
	if err != nil {
		return err
	}
	if parent := path.Dir(target); !c.dirs[parent] {
		if err := c.owner.mkdirAll(parent); err != nil {
			return err
		}
		c.dirs[parent] = true
	}
	if h.Typeflag == tar.TypeDir {
		// One that is there already keeps its owner and mode, or a copy to / would give /etc away.
		if info, err := os.Stat(target); err == nil && info.IsDir() {
			return nil
		}
		// Only the source's contents are copied, and a build context is often private.
		if target == c.dest {
			h.Mode = 0o755
		}
	}
	// Replace a link, never write through it.
	if err := syscall.Unlink(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("replacing %s: %w", target, err)
	}
	delete(c.files, name)
	switch h.Typeflag {
	case tar.TypeDir:
		err = os.Mkdir(target, 0o700)
	case tar.TypeReg, tar.TypeGNUSparse:
		c.files[name] = target
		err = c.writeFile(target, content)
	case tar.TypeSymlink:
		c.links[name] = true
		return errors.Join(os.Symlink(h.Linkname, target), os.Lchown(target, c.owner.uid, c.owner.gid))
	case tar.TypeLink:
		original, ok := c.files[path.Clean(h.Linkname)]
		if !ok {
			return fmt.Errorf("it is a hard link to %.500q, which is not a file of the archive", h.Linkname)
		}
		c.files[name] = target
		return os.Link(original, target)
	default:
		return errors.New("it is not a file, a directory or a link")
	}
	if err != nil {
		return err
	}
	mode := *cmp.Or(c.mode, new(uint32(h.Mode&0o7777)))
	// The owner first, because changing it clears setuid.
	return errors.Join(os.Chown(target, c.owner.uid, c.owner.gid), syscall.Chmod(target, mode), os.Chtimes(target, h.ModTime, h.ModTime))
}

func (c *copier) writeFile(target string, content io.Reader) error {
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	c.buffer.Reset(content)
	for first := true; ; first = false {
		// Whole buffers, because each system call is dear in a guest.
		chunk, err := c.buffer.Peek(c.buffer.Size())
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if first && isWindowsScript(chunk) {
			fmt.Fprintf(os.Stderr, "%s has Windows line endings (CRLF) or a byte order mark, so it will not run as a script\n", target)
		}
		if _, writeErr := file.Write(chunk); writeErr != nil || err != nil {
			return writeErr
		}
		_, _ = c.buffer.Discard(len(chunk))
	}
}

func isWindowsScript(text []byte) bool {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return bytes.HasPrefix(line, []byte("\ufeff#!")) || bytes.HasPrefix(line, []byte("#!")) && bytes.HasSuffix(line, []byte("\r"))
}
