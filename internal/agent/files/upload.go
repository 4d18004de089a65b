package files

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protodelim"

	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/hutchv1"
)

// maxUploadPaths bounds the reply to one upload.
const maxUploadPaths = 16 << 20

// An upload's reader holds a whole chunk and what frames it.
var uploadReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, chunkSize+8<<10) }}

// serveUpload speaks the protocol of spec/upload.proto.
func (s *service) serveUpload(w http.ResponseWriter, r *http.Request) {
	body := uploadReaders.Get().(*bufio.Reader)
	defer uploadReaders.Put(body)
	body.Reset(r.Body)
	control := http.NewResponseController(w)
	if err := s.upload(body, func(paths []byte) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.Itoa(len(paths)))
		_, _ = w.Write(paths)
		_ = control.Flush()
	}); err != nil {
		// Closing on a sender would reset the connection, and lose the reason with it.
		_ = control.EnableFullDuplex()
		_ = errorWriter.Write(w, r, err)
		_ = control.Flush()
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// upload confirms before it gives its thread back, so that the caller does not wait for that.
func (s *service) upload(body *bufio.Reader, confirm func(paths []byte)) error {
	var header guestv1.UploadHeader
	if err := protodelim.UnmarshalFrom(body, &header); err != nil {
		return incomplete(err)
	}
	who, _, err := s.begin(string(header.GetUser()), "")
	if err != nil {
		return err
	}
	defer who.rest()
	u := &upload{body: body}
	var paths []byte
	seen := map[string]bool{}
	for {
		if _, err := body.Peek(1); errors.Is(err, io.EOF) {
			confirm(paths)
			return nil
		}
		if err := u.next(); err != nil {
			return err
		}
		path, err := who.Resolve(string(u.chunk.GetPath()))
		if err != nil {
			return err
		}
		if seen[path] {
			return failure(connect.CodeInvalidArgument, "the upload names '%s' more than once", path)
		}
		seen[path] = true
		if paths = append(append(paths, path...), 0); len(paths) > maxUploadPaths {
			return failure(connect.CodeInvalidArgument, "the paths of one upload may come to %d bytes at most", maxUploadPaths)
		}
		if err := u.store(who, path, header.GetMetadata()); err != nil {
			return explain(err, "write", path)
		}
	}
}

// An upload is at one chunk of its body.
type upload struct {
	body  *bufio.Reader
	chunk guestv1.UploadChunk
	// data lies in body's buffer until the next read.
	data []byte
	// lastWasNew is whether the latest small file did not exist before.
	lastWasNew bool
}

func (u *upload) next() (err error) {
	if err := protodelim.UnmarshalFrom(u.body, &u.chunk); err != nil {
		return incomplete(err)
	}
	if u.chunk.GetSize() > chunkSize {
		return incomplete(bufio.ErrTooLong)
	}
	if u.data, err = u.body.Peek(int(u.chunk.GetSize())); err != nil {
		return incomplete(err)
	}
	_, err = u.body.Discard(len(u.data))
	return err
}

func incomplete(err error) error {
	return failure(connect.CodeInvalidArgument, "the upload is incomplete: %v", err)
}

// store writes the file that begins with the current chunk.
func (u *upload) store(who *actor, path string, metadata map[string]string) error {
	if u.chunk.GetLast() && len(metadata) == 0 && u.storePlain(who, path) {
		return nil
	}
	file, err := who.newDraft(path, metadata, u.chunk.GetLast())
	if err != nil {
		return err
	}
	defer file.discard()
	for {
		if _, err := file.Write(u.data); err != nil {
			return err
		}
		if u.chunk.GetLast() {
			return file.commit()
		}
		if !file.special {
			who.rest()
		}
		if err := u.next(); err != nil {
			return err
		}
	}
}

func (s *service) Compose(ctx context.Context, req *hutchv1.ComposeRequest) (*hutchv1.ComposeResponse, error) {
	who, path, err := s.begin(req.GetUser(), req.GetDestination())
	if err != nil {
		return nil, err
	}
	defer who.rest()
	if len(req.GetSources()) == 0 || req.GetDestination() == "" {
		return nil, failure(connect.CodeInvalidArgument, "composing needs a destination and at least one source")
	}
	file, err := who.newDraft(path, nil, false)
	if err != nil {
		return nil, explain(err, "write", path)
	}
	defer file.discard()
	for _, name := range req.GetSources() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := file.append(name); err != nil {
			return nil, explain(err, "write", path)
		}
	}
	if err := file.commit(); err != nil {
		return nil, explain(err, "write", path)
	}
	entry, err := who.describe(path)
	return &hutchv1.ComposeResponse{Entry: entry}, explain(err, "stat", path)
}

func (d *draft) append(name string) error {
	path, err := d.who.Resolve(name)
	if err != nil {
		return err
	}
	from, err := d.who.openSource(path)
	if err != nil {
		return err
	}
	file := from.steady()
	defer file.Close()
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	_, err = io.CopyBuffer(d.descriptor, file.toEnd(), buffer[:])
	return err
}
