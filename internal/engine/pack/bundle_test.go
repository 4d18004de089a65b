package pack

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

func TestBundleKeepsInterleavedPartsApart(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var file bytes.Buffer
		bundle, want := &BundleWriter{To: &file}, map[Part][]byte{}
		for range random.IntN(30) {
			part, data := Part(random.IntN(5)), bytes.Repeat([]byte{byte(random.Int())}, random.IntN(40))
			if _, err := bundle.Part(part).Write(data); err != nil {
				t.Fatal(err)
			}
			if len(data) > 0 {
				want[part] = append(want[part], data...)
			}
		}
		parts, err := ReadBundle(bytes.NewReader(file.Bytes()), int64(file.Len()))
		if err != nil || len(parts) != len(want) {
			t.Fatalf("%d parts of %d, %v", len(parts), len(want), err)
		}
		for part, pieces := range parts {
			if got, _ := io.ReadAll(pieces.Reader()); !bytes.Equal(got, want[part]) {
				t.Fatalf("part %d is %x, not %x", part, got, want[part])
			}
		}
		if _, err := ReadBundle(bytes.NewReader(file.Bytes()), int64(file.Len()-1)); err == nil && file.Len() > 0 {
			t.Fatal("a bundle without its last byte was read")
		}
	}
}

func FuzzReadBundle(f *testing.F) {
	f.Add([]byte{1, 0, 0, 0, 2, 0, 0, 0, 'h', 'i'})
	f.Fuzz(func(t *testing.T, file []byte) {
		parts, _ := ReadBundle(bytes.NewReader(file), int64(len(file)))
		var total int64
		for _, pieces := range parts {
			size, _ := io.Copy(io.Discard, pieces.Reader())
			total += size
		}
		if total > int64(len(file)) {
			t.Fatalf("%d bytes came out of %d", total, len(file))
		}
	})
}
