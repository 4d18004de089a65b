package gvisor

import (
	"archive/tar"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	pgallocpb "gvisor.dev/gvisor/pkg/sentry/pgalloc/pgalloc_metadata_go_proto"
)

// A step changes the count of references to all pages from an offset of the disk on.
type step struct {
	at     uint64
	change int64
}

// strayReferences finds those that no saved file accounts for: processes had them, to
// files that were mapped, or deleted but open. gVisor restores them even without the
// processes, and the pages would then be in every later state.
func strayReferences(index, tree io.Reader) ([]step, error) {
	saved, savedErr := savedReferences(index)
	owned, ownedErr := fileReferences(tree)
	if err := errors.Join(savedErr, ownedErr); err != nil {
		return nil, err
	}
	steps := slices.Concat(saved, owned)
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps, nil
}

func dropReferences(disk *pgalloc.MemoryFile, steps []step) {
	var from uint64
	var stray int64
	for _, s := range steps {
		if s.at > from {
			for range stray {
				disk.DecRef(memmap.FileRange{Start: from, End: s.at})
			}
		}
		from, stray = s.at, stray+s.change
	}
}

// savedReferences counts up by what pgalloc.MemoryFile.SaveTo wrote.
func savedReferences(index io.Reader) (steps []step, err error) {
	stored, err := io.ReadAll(index)
	if err != nil {
		return nil, err
	}
	const lengthSize = 8
	var pages pgallocpb.MemoryFileMetadataProto
	err = proto.Unmarshal(stored[min(lengthSize, len(stored)):], &pages)
	for _, r := range slices.Concat(pages.GetUnfreeSmall(), pages.GetUnfreeHuge()) {
		steps = append(steps, step{r.GetStart(), int64(r.GetRefs())}, step{r.GetEnd(), -int64(r.GetRefs())})
	}
	return steps, err
}

// fileReferences counts down by what tmpfs.FSCheckpointWrite wrote: a tar, in which
// a file's content is its size and then where its pieces lie.
func fileReferences(tree io.Reader) (steps []step, err error) {
	for files := tar.NewReader(tree); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return steps, nil
		} else if err != nil {
			return nil, err
		}
		words := make([]uint64, header.Size/8)
		if err := binary.Read(files, binary.LittleEndian, words); err != nil {
			return nil, err
		}
		for piece := range slices.Chunk(words[min(1, len(words)):], 3) {
			start, end, onDisk := piece[0], piece[1], piece[2]
			steps = append(steps, step{onDisk, -1}, step{onDisk + end - start, 1})
		}
	}
}

// diskOf finds the writable layer's pages. No other file system has its own.
func diskOf(k *kernel.Kernel) (disk *pgalloc.MemoryFile) {
	for _, fs := range k.VFS().GetFilesystems() {
		if pages := tmpfs.MemoryFileOf(fs); pages != nil && pages.ResourceID().Ok() {
			disk = pages
		}
		fs.DecRef(k.SupervisorContext())
	}
	return disk
}
