package pack

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
)

// A Part is one of the streams that a bundle holds. They share a file, because
// each file of a state costs a flush, and in a cluster a request.
type Part uint32

// frame comes before each piece of a part, in little-endian order.
type frame struct {
	Part Part
	Size uint32
}

// BundleWriter takes parts that may be written side by side.
type BundleWriter struct {
	mu sync.Mutex
	To io.Writer
}

// Part gives an unbuffered writer.
func (b *BundleWriter) Part(part Part) io.Writer { return partWriter{b, part} }

type partWriter struct {
	bundle *BundleWriter
	part   Part
}

func (w partWriter) Write(data []byte) (int, error) {
	w.bundle.mu.Lock()
	defer w.bundle.mu.Unlock()
	for piece := range slices.Chunk(data, 1<<30) {
		if err := binary.Write(w.bundle.To, binary.LittleEndian, frame{w.part, uint32(len(piece))}); err != nil {
			return 0, err
		}
		if _, err := w.bundle.To.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// Pieces are where a part lies in its bundle.
type Pieces []*io.SectionReader

// Reader gives the part from its start. Readers may be used side by side.
func (p Pieces) Reader() io.Reader {
	readers := make([]io.Reader, len(p))
	for i, piece := range p {
		readers[i] = io.NewSectionReader(piece.Outer())
	}
	return io.MultiReader(readers...)
}

// ReadBundle gives the parts that are not empty.
func ReadBundle(from io.ReaderAt, size int64) (map[Part]Pieces, error) {
	pieces := map[Part]Pieces{}
	for at := int64(0); at < size; {
		var f frame
		err := binary.Read(io.NewSectionReader(from, at, size-at), binary.LittleEndian, &f)
		if at += int64(binary.Size(f)); err != nil || int64(f.Size) > size-at {
			return nil, errors.Join(errors.New("a bundle is cut short"), err)
		}
		pieces[f.Part] = append(pieces[f.Part], io.NewSectionReader(from, at, int64(f.Size)))
		at += int64(f.Size)
	}
	return pieces, nil
}
