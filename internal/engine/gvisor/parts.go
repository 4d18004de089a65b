package gvisor

import (
	"bufio"
	"io"
	"os"

	"hutch/internal/engine/order"
	"hutch/internal/engine/pack"
)

// bundleFile holds all of a state but its packs.
const bundleFile = order.StatePrefix + "kernel"

const (
	kernelPart pack.Part = iota
	memoryIndexPart
	memoryMapPart

	// Without these, the writable layer is among the memory's parts.
	manifestPart
	treePart
	diskIndexPart
	diskMapPart
)

// partWriter is flushed by Close.
type partWriter struct{ *bufio.Writer }

func (w partWriter) Close() error { return w.Flush() }

func newPart(bundle *pack.BundleWriter, part pack.Part) io.WriteCloser {
	return partWriter{bufio.NewWriterSize(bundle.Part(part), 32<<10)}
}

// savedParts are those of the state that the guest starts from. gVisor reads some
// in the background, so their file is left for the garbage collector to close.
type savedParts map[pack.Part]pack.Pieces

// readParts gives none for no file.
func readParts(file *os.File) (savedParts, error) {
	if file == nil {
		return savedParts{}, nil
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return pack.ReadBundle(file, size)
}

func (s savedParts) open(part pack.Part) io.ReadCloser {
	return io.NopCloser(bufio.NewReader(s[part].Reader()))
}
