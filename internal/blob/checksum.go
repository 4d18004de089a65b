package blob

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// chunkSize is how much of a file one checksum covers, so that all cores can
// check a large one. It is part of the manifest's format.
const chunkSize = 32 << 20

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// File is one file of a checkpoint.
type File struct {
	Name   string   `json:"name"`
	Size   int64    `json:"size"`
	CRC32C []uint32 `json:"crc32c"`
}

// Verify checks the whole state, because gVisor would run a damaged one.
func (s *State) Verify() error {
	for _, saved := range s.Files {
		found, err := describeFile(s.Dir, saved.Name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("%w: %s is missing", ErrDamaged, saved.Name)
		case err != nil:
			return err
		case found.Size != saved.Size:
			return fmt.Errorf("%w: %s has %d bytes of %d", ErrDamaged, saved.Name, found.Size, saved.Size)
		case !slices.Equal(found.CRC32C, saved.CRC32C):
			return fmt.Errorf("%w: %s does not match its checksum", ErrDamaged, saved.Name)
		}
	}
	return nil
}

func describeFiles(dir string) (files []File, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := describeFile(dir, name)
		files = append(files, file)
		return err
	})
	return files, err
}

func describeFile(dir, name string) (File, error) {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return File{}, err
	}
	sums, err := remembered.sums(file, info, func() ([]uint32, error) { return checksums(file, info) })
	return File{Name: name, Size: info.Size(), CRC32C: sums}, err
}

func checksums(file *os.File, info fs.FileInfo) ([]uint32, error) {
	sums := make([]uint32, (info.Size()+chunkSize-1)/chunkSize)
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range sums {
		readers.Go(func() error {
			sum := crc32.New(castagnoli)
			// A buffer that stays in the processor's cache.
			_, err := io.CopyBuffer(sum, io.NewSectionReader(file, int64(i)*chunkSize, chunkSize), make([]byte, min(info.Size(), 256<<10)))
			sums[i] = sum.Sum32()
			return err
		})
	}
	return sums, readers.Wait()
}
