package archive

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Unpack merges an archive into root.
//
// Nothing is written outside root or through a link, and no link is made that
// leads out of it. Files belong to the caller, obey the umask and have no setuid
// bit. Links that would lead out, and devices and the like, go to skip.
func Unpack(ctx context.Context, root *os.Root, r io.Reader, skip func(error)) error {
	u := unpacker{root: root, skip: skip, made: map[string]byte{".": tar.TypeDir}}
	for in := tar.NewReader(r); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := u.add(header, interruptible{ctx, in}); err != nil {
			return err
		}
	}
}

type unpacker struct {
	root *os.Root
	skip func(error)
	// made has the type of each entry so far. Nothing replaces a directory, so one
	// that is here cannot have become a link.
	made map[string]byte
}

func (u *unpacker) add(header *tar.Header, content io.Reader) (err error) {
	name, kind := path.Clean(header.Name), header.Typeflag
	switch {
	case name == "." && kind == tar.TypeDir:
		return nil
	case name == "." || !filepath.IsLocal(name) || u.made[path.Dir(name)] != tar.TypeDir:
		return fmt.Errorf("refused %.200q from the sandbox: it is not in a directory of the copy", header.Name)
	case u.made[name] != 0:
		return fmt.Errorf("refused %.200q from the sandbox: it came twice", header.Name)
	}
	mode, source := fs.FileMode(header.Mode), path.Clean(header.Linkname)
	switch {
	case kind == tar.TypeDir:
		err = u.addDirectory(name, mode)
	case kind == tar.TypeReg:
		if err = WriteFile(u.root, name, mode, content); err == nil {
			err = u.root.Chtimes(name, time.Time{}, header.ModTime)
		}
	case kind == tar.TypeSymlink && staysInside(name, header.Linkname):
		err = replace(u.root, name, func(name string) error { return u.root.Symlink(header.Linkname, name) })
	// A hard link to a symbolic one would lead elsewhere from its new place.
	case kind == tar.TypeLink && u.made[source] == tar.TypeReg:
		err = replace(u.root, name, func(name string) error { return u.root.Link(source, name) })
	case kind == tar.TypeSymlink || kind == tar.TypeLink:
		u.skip(fmt.Errorf("left out %.200s: it is a link to %.200s, which may lie outside the copy", name, header.Linkname))
		return nil
	default:
		u.skip(errSpecial(name))
		return nil
	}
	u.made[name] = kind
	return err
}

func (u *unpacker) addDirectory(name string, mode fs.FileMode) error {
	err := u.root.Mkdir(name, DirectoryMode(mode))
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if old, err := u.root.Lstat(name); err != nil || old.IsDir() {
		return err
	}
	return fmt.Errorf("cannot copy a directory onto %s, which is not one", filepath.Join(u.root.Name(), name))
}

// DirectoryMode is the mode for a copy of a directory, which its owner can always fill and remove.
func DirectoryMode(original fs.FileMode) fs.FileMode { return original.Perm() | 0o700 }

// staysInside lets a target climb only at its start, through the link's own
// directories. After any other name, which may be a link, ".." could be anywhere.
func staysInside(link, target string) bool {
	steps := strings.Split(target, "/")
	for depth := strings.Count(link, "/"); len(steps) > 0 && (steps[0] == "." || steps[0] == ".." && depth > 0); steps = steps[1:] {
		if steps[0] == ".." {
			depth--
		}
	}
	return target != "" && !path.IsAbs(target) && !slices.Contains(steps, "..")
}

// WriteFile leaves either the whole content under that name, or what was there before.
func WriteFile(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	return replace(root, name, func(name string) error {
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
		if err != nil {
			return fmt.Errorf("cannot write in %s: %w", filepath.Join(root.Name(), path.Dir(name)), errors.Unwrap(err))
		}
		_, err = io.Copy(file, content)
		if err = errors.Join(err, file.Close()); err != nil {
			_ = root.Remove(name)
		}
		return err
	})
}

// replace calls create, which must fail if its name is taken, and then has it make
// the entry beside the old one instead.
func replace(root *os.Root, name string, create func(name string) error) error {
	if err := create(name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	temporary := path.Join(path.Dir(name), ".hutch-"+rand.Text())
	if err := create(temporary); err != nil {
		return err
	}
	if err := root.Rename(temporary, name); err != nil {
		_ = root.Remove(temporary)
		return fmt.Errorf("cannot replace %s: %w", filepath.Join(root.Name(), name), errors.Unwrap(err))
	}
	return nil
}

// interruptible is for sparse entries, which give any number of bytes without reading one.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
