package gateway

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

const (
	// bombRatio is how many times its size a bomb unpacks to. Text stays far below that.
	bombRatio = 128
	// The least and the most that a rehearsal takes. The least is more than a gzip header.
	minRehearsed, maxRehearsed = 96 << 10, 8 << 20
)

var errNoBomb = errors.New("the upload is no bomb")

// gunzip unpacks an upload. What looks like a bomb is first rehearsed: read with
// no guest to wait for, and refused before it has taken any of the guest's disk.
func gunzip(body uploadBody, read func(uploadBody, *delivery) error, limit int64) (uploadBody, error) {
	r := &rehearsal{packed: body.Reader}
	unpacker, err := gzip.NewReader(r)
	if err != nil {
		return body, unreadable(err)
	}
	body.Reader, body.size = io.TeeReader(unpacker, &r.unpacked), -1
	if err := read(body, &delivery{limit: limit}); err != nil && !r.calledOff {
		return body, err
	}
	if err := unpacker.Reset(io.MultiReader(&r.kept, r.packed)); err != nil {
		return body, unreadable(err)
	}
	body.Reader = unpacker
	return body, nil
}

// A rehearsal passes on packed bytes for as long as they look like a bomb, and keeps them.
type rehearsal struct {
	packed    io.Reader
	kept      bytes.Buffer
	unpacked  byteCount
	calledOff bool
}

func (r *rehearsal) Read(p []byte) (int, error) {
	kept := int64(r.kept.Len())
	if kept >= min(minRehearsed+int64(r.unpacked)/bombRatio, maxRehearsed) {
		r.calledOff = true
		return 0, errNoBomb
	}
	n, err := r.packed.Read(p)
	r.kept.Write(p[:n])
	return n, err
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}
