package pack

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

const page = 4096

// shelf saves a model disk as the engine does, and keeps the packs in use.
type shelf struct {
	random *rand.Rand
	last   Map
	packs  map[ID]*bytes.Buffer
}

// save leaves out pages of zeros, cuts the rest at random, and gives the bytes written.
func (s *shelf) save(t *testing.T, disk []byte) (written int) {
	t.Helper()
	sizes, fresh := map[ID]int64{}, []*bytes.Buffer{}
	for id, pack := range s.packs {
		sizes[id] = int64(pack.Len())
	}
	w := NewWriter(s.last, sizes, func(id ID) (io.Writer, error) {
		s.packs[id] = &bytes.Buffer{}
		fresh = append(fresh, s.packs[id])
		return s.packs[id], nil
	})
	var want []byte
	for at := 0; at < len(disk); {
		end, limit := at, min(len(disk), at+page*(1+s.random.IntN(200)))
		for end < limit && disk[end] != 0 {
			end += page
		}
		want = append(want, disk[at:end]...)
		check(t, w.Append(uint64(at), disk[at:end]))
		at = max(end, at+page)
	}
	saved, err := w.Finish()
	check(t, err)
	stored, err := saved.Bytes()
	check(t, err)
	s.last, err = ParseMap(stored)
	check(t, err)

	use, readers := s.last.Use(), map[ID]io.ReaderAt{}
	for id, pack := range s.packs {
		if readers[id] = bytes.NewReader(pack.Bytes()); use[id] == 0 {
			delete(s.packs, id)
		}
	}
	r, err := NewReader(s.last, readers)
	check(t, err)
	got, err := io.ReadAll(io.NewSectionReader(r, 0, 1<<40))
	if check(t, err); !bytes.Equal(got, want) || len(use) > MaxPacks {
		t.Fatalf("read %d bytes of %d from %d packs", len(got), len(want), len(use))
	}
	for _, pack := range fresh {
		written += pack.Len()
	}
	return written
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *shelf) fill(pages []byte) {
	for at := 0; at < len(pages); at += page {
		pages[at], pages[at+1], pages[at+page-1] = 1, byte(s.random.Uint32()), byte(s.random.Uint32())
	}
}

func newShelf() *shelf {
	return &shelf{random: rand.New(rand.NewPCG(3, 4)), packs: map[ID]*bytes.Buffer{}}
}

func TestEverySaveReadsBack(t *testing.T) {
	s, disk := newShelf(), make([]byte, 16*blockSize)
	for range 100 {
		start := s.random.IntN(len(disk) / page)
		pages := disk[start*page : min(len(disk), (start+s.random.IntN(150))*page)]
		switch s.random.IntN(10) {
		case 0:
			clear(s.packs)
		case 1, 2:
			clear(pages)
		default:
			s.fill(pages)
		}
		s.save(t, disk)
	}
}

func TestSaveCostsWhatChanged(t *testing.T) {
	s, disk := newShelf(), make([]byte, 16*blockSize)
	for _, step := range []struct {
		name   string
		change func()
		want   int
	}{
		{"a file", func() { s.fill(disk[blockSize:]) }, 15 * blockSize},
		{"nothing", func() {}, 0},
		{"a page before it", func() { s.fill(disk[:page]) }, page},
		{"a page in it", func() { s.fill(disk[5*blockSize:][:page]) }, blockSize},
		{"most of it is deleted", func() { clear(disk[3*blockSize:]) }, 0},
		{"the rest leaves the large pack", func() {}, 2 * blockSize},
	} {
		step.change()
		if got := s.save(t, disk); got != step.want {
			t.Errorf("%s: %d bytes were written, want %d", step.name, got, step.want)
		}
	}
}

func TestALargeSaveFillsTwoPacksAndTheNextKeepsBoth(t *testing.T) {
	s, disk := newShelf(), make([]byte, onePackSize+5*stripeSize)
	s.fill(disk)
	if written := s.save(t, disk); written != len(disk) || len(s.packs) != 2 {
		t.Errorf("%d bytes of %d went into %d packs", written, len(disk), len(s.packs))
	}
	if written := s.save(t, disk); written != 0 {
		t.Errorf("the next save wrote %d bytes", written)
	}
}

func FuzzMap(f *testing.F) {
	seed, _ := Map{[]block{{Size: 3}, {Offset: 1, Size: 2}}}.Bytes()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, stored []byte) {
		m, err := ParseMap(stored)
		if err != nil {
			return
		}
		if again, err := m.Bytes(); err != nil || !bytes.Equal(again, stored) {
			t.Fatalf("%x came back as %x: %v", stored, again, err)
		}
		if r, err := NewReader(m, map[ID]io.ReaderAt{0: bytes.NewReader([]byte("pack"))}); err == nil {
			_, _ = r.ReadAt(make([]byte, 100), 1)
		}
	})
}
