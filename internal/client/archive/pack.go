// Package archive turns a local directory into a tar stream, and a stream that a
// hostile guest made into a local directory.
package archive

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const bufferSize = 256 << 10

// Pack writes what is in a directory, without the directory itself. It follows no
// link below it. What is neither a file, a directory nor a link goes to skip.
func Pack(w io.Writer, directory string, skip func(error)) error {
	directory, err := filepath.EvalSymlinks(directory)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, bufferSize)
	out := tar.NewWriter(buffered)
	// Not an fs.FS, which has no names that are not UTF-8.
	err = filepath.Walk(directory, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == directory {
			return err
		}
		header := &tar.Header{
			Name: strings.TrimPrefix(name, strings.TrimSuffix(directory, "/")+"/"),
			Mode: int64(info.Mode().Perm()),
			// Rounding might put it in the future, of which tar complains.
			ModTime: info.ModTime().Truncate(time.Second),
			Format:  tar.FormatGNU,
		}
		switch info.Mode().Type() {
		case 0:
			header.Typeflag, header.Size = tar.TypeReg, info.Size()
			return packFile(out, header, name)
		case fs.ModeDir:
			header.Typeflag = tar.TypeDir
		case fs.ModeSymlink:
			header.Typeflag = tar.TypeSymlink
			if header.Linkname, err = os.Readlink(name); err != nil {
				return err
			}
		default:
			skip(errSpecial(name))
			return nil
		}
		return out.WriteHeader(header)
	})
	if err != nil {
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func packFile(out *tar.Writer, header *tar.Header, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	if n, err := io.Copy(out, io.LimitReader(file, header.Size)); err != nil || n == header.Size {
		return err
	}
	return fmt.Errorf("%s shrank while it was read", name)
}

func errSpecial(name string) error {
	return fmt.Errorf("left out %s: it is not a file, a directory or a link", name)
}
