package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// PackPrograms writes an image that holds the named files of dir, for every account to run.
func PackPrograms(to, dir string, names []string) error {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, name := range names {
		program, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(program))}); err != nil {
			return err
		}
		if _, err := archive.Write(program); err != nil {
			return err
		}
	}
	tree, err := NewTree(filepath.Dir(to), DefaultLimits)
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := errors.Join(archive.Close(), tree.Apply(&layer, OCILayer)); err != nil {
		return err
	}
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return errors.Join(tree.Write(buffered), buffered.Flush(), file.Close())
}
