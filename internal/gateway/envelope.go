package gateway

import (
	"encoding/binary"
	"io"
	"net/http"
	"strings"
)

const envelopeSize = 5

// isEnveloped goes by the path too, since a plain route reads its body whole whatever its type.
func isEnveloped(r *http.Request) bool {
	media := r.Header.Get("Content-Type")
	service, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return strings.Contains(service, ".") && (strings.HasPrefix(media, "application/connect+") || strings.HasPrefix(media, "application/grpc"))
}

// envelopes passes on the body of a stream, in any of the three protocols, and lets
// each message be judged by its envelope before Connect reads any of it.
type envelopes struct {
	io.ReadCloser
	// between, if set, is called before the wait for each envelope.
	between func() error
	admit   func(flags byte, size int64) error

	envelope [envelopeSize]byte
	// unread is the rest of the envelope, and left that of its message.
	unread []byte
	left   int64
	err    error
}

func (e *envelopes) Read(p []byte) (n int, err error) {
	if e.err == nil && len(e.unread) == 0 && e.left == 0 {
		e.err = e.next()
	}
	switch {
	case e.err != nil:
		return 0, e.err
	case len(e.unread) > 0:
		n = copy(p, e.unread)
		e.unread = e.unread[n:]
	default:
		n, err = e.ReadCloser.Read(p[:min(int64(len(p)), e.left)])
		e.left -= int64(n)
	}
	return n, err
}

func (e *envelopes) next() error {
	if e.between != nil {
		if err := e.between(); err != nil {
			return err
		}
	}
	if _, err := io.ReadFull(e.ReadCloser, e.envelope[:]); err != nil {
		return err
	}
	e.unread, e.left = e.envelope[:], int64(binary.BigEndian.Uint32(e.envelope[1:]))
	return e.admit(e.envelope[0], e.left)
}

// wholeBody is envelopes for a body that is one message, judged by its size so far.
type wholeBody struct {
	io.ReadCloser
	declared, read int64
	admit          func(size int64) error
	// refusal lasts, so that closing does not wait for room again.
	refusal error
}

func (w *wholeBody) Read(p []byte) (n int, err error) {
	if w.refusal == nil {
		n, err = w.ReadCloser.Read(p)
		w.read += int64(n)
		w.refusal = w.admit(max(w.read, w.declared))
	}
	if w.refusal != nil {
		return 0, w.refusal
	}
	return n, err
}
