package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protodelim"

	"hutch/internal/gen/guestv1"
)

const (
	// deliveryBatch is how much is gathered before the guest is woken for it.
	deliveryBatch = 64 << 10
	maxPath       = 4096
)

var (
	errAgentDone = errors.New("the agent has answered")
	batches      = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

// A delivery hands files to the agent, in the protocol of spec/upload.proto.
type delivery struct {
	ctx context.Context
	// limit bounds each file.
	limit int64
	count int
	// batch is nil in a rehearsal, which only measures.
	batch *bytes.Buffer

	// The rest is unset while all fits in one batch, which then goes in one write.
	stream   *io.PipeWriter
	answered chan struct{}
	reply    []byte
	refusal  error
}

func newDelivery(ctx context.Context, user string, metadata map[string]string, limit int64) *delivery {
	d := &delivery{ctx: ctx, limit: limit, batch: batches.Get().(*bytes.Buffer)}
	d.batch.Reset()
	_, _ = protodelim.MarshalTo(d.batch, &guestv1.UploadHeader{User: []byte(user), Metadata: metadata}) // the strings are ASCII
	return d
}

func (d *delivery) tooLarge(name string) error {
	return failure(http.StatusRequestEntityTooLarge, "%.200q is larger than the limit of %d bytes for an uploaded file", name, d.limit)
}

// add marks a chunk as the last only at a clean end of content, so the agent
// drops a file that is cut short.
func (d *delivery) add(name string, content io.Reader) error {
	if len(name) > maxPath {
		return failure(http.StatusBadRequest, "the path %.200q is longer than %d bytes", name, maxPath)
	}
	d.count++
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	chunk := &guestv1.UploadChunk{Path: []byte(name)}
	for size := int64(0); !chunk.GetLast(); chunk.Path = nil {
		n, err := fill(buffer[:], content)
		if size += int64(n); size > d.limit {
			return d.tooLarge(name)
		}
		if chunk.Size, chunk.Last = uint32(n), errors.Is(err, io.EOF); err != nil && !chunk.GetLast() {
			return unreadable(err)
		}
		if d.batch == nil {
			continue
		}
		_, _ = protodelim.MarshalTo(d.batch, chunk) // it holds no string
		if d.batch.Write(buffer[:n]); d.batch.Len() >= deliveryBatch {
			if err := d.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// fill is io.ReadFull, except that a clean end is told from a broken one.
func fill(buffer []byte, from io.Reader) (filled int, err error) {
	for filled < len(buffer) && err == nil {
		var n int
		n, err = from.Read(buffer[filled:])
		filled += n
	}
	return filled, err
}

func (d *delivery) flush() error {
	if d.stream == nil {
		var body *io.PipeReader
		body, d.stream = io.Pipe()
		d.answered = make(chan struct{})
		go func() {
			defer close(d.answered)
			defer body.Close()
			d.send(wholeBatches{body})
		}()
	}
	if _, err := d.batch.WriteTo(d.stream); err != nil {
		return errAgentDone
	}
	return nil
}

func (d *delivery) send(body io.Reader) {
	d.reply, d.refusal = askAgent(d.ctx, http.MethodPost, "/v1/uploads", body)
}

// finish gives the absolute path of each file. After a failure it waits until the
// agent has dropped the file that was under way.
func (d *delivery) finish(failed error) ([]string, error) {
	defer batches.Put(d.batch)
	if d.stream != nil {
		if failed == nil {
			failed = d.flush()
		}
		_ = d.stream.Close()
		<-d.answered
	} else if failed == nil {
		// A copy, because the transport may read on after it has given up.
		d.send(bytes.NewReader(bytes.Clone(d.batch.Bytes())))
	}
	if errors.Is(failed, errAgentDone) {
		failed = cmp.Or(d.refusal, failed)
	}
	if err := cmp.Or(failed, d.refusal); err != nil {
		return nil, err
	}
	paths := strings.SplitN(string(d.reply), "\x00", d.count+1)
	if len(paths) != d.count+1 {
		return nil, failure(http.StatusInternalServerError, "the sandbox did not confirm every file")
	}
	return paths[:d.count], nil
}

// wholeBatches keeps net/http from cutting the stream into chunks of 32 KiB, each
// of which would cost the guest two system calls.
type wholeBatches struct{ *io.PipeReader }

func (b wholeBatches) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(w, b.PipeReader, make([]byte, chunkSize+deliveryBatch))
}
