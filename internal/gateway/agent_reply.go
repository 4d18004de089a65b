package gateway

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"

	"hutch/internal/gen/hutchv1"
)

const (
	// A reply is decoded, translated, and written as JSON.
	replyByteWeight = 8
	itemWeight      = 256
	// An entry of a listing is a few items, in two forms.
	entryWeight = 512
	// A process's events hold no lists, and their output is passed on in pieces.
	outputByteWeight = 2
	// smallReply is covered by callWeight, so that an exit status or an
	// acknowledgement is never refused.
	smallReply = 1 << 10

	envelopeSize = 5
)

var (
	errHugeMessage = fmt.Errorf("the sandbox sent a message of more than %d bytes", maxAgentMessage)
	errManyItems   = fmt.Errorf("the sandbox sent a message of more than %d items", maxAgentItems)
)

// replyWeight assumes as many items as would fit, since they cannot be counted yet.
func replyWeight(size int64) int64 {
	if size <= smallReply {
		return 0
	}
	return size*replyByteWeight + min(size/minItemBytes, maxAgentItems)*itemWeight
}

// holdGathered has the caller's account pay for the entries that it has kept so far.
func holdGathered(ctx context.Context, size, entries int) error {
	return callOf(ctx).memory.hold(ctx, forGathered, int64(size)*replyByteWeight+int64(entries)*entryWeight)
}

// meterReply bounds what is read of an agent's reply, and has the caller's account
// pay for it first. The request says what kind it is, because the agent may lie.
func meterReply(r *http.Request, reply *http.Response) {
	ok := reply.StatusCode == http.StatusOK
	body := replyBody{ReadCloser: reply.Body, ctx: r.Context(), isJSON: !ok}
	switch path := r.URL.Path; {
	case path == "/v1/files" && (ok || reply.StatusCode == http.StatusPartialContent):
	case ok && r.Header.Get("Content-Type") == "application/connect+proto":
		isProcess := path == hutchv1.ProcessServiceStartProcedure || path == hutchv1.ProcessServiceAttachProcedure
		reply.Body = &streamedReply{replyBody: body, isProcess: isProcess}
	default:
		reply.Body = &wholeReply{replyBody: body, declared: reply.ContentLength}
	}
}

// replyBody counts the items of JSON, which Connect decodes with no codec of ours.
type replyBody struct {
	io.ReadCloser
	ctx    context.Context
	isJSON bool
	commas int
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.isJSON {
		if b.commas += bytes.Count(p[:n], []byte{','}); b.commas > maxAgentItems {
			return 0, exhausted(errManyItems)
		}
	}
	return n, err
}

func (b *replyBody) hold(u use, weight int64) error {
	return callOf(b.ctx).memory.hold(b.ctx, u, weight)
}

// wholeReply stops at the limit. Connect would read on, only to report the size.
type wholeReply struct {
	replyBody
	declared, read int64
	// refusal lasts, so that closing does not wait for room again.
	refusal error
}

func (w *wholeReply) Read(p []byte) (n int, err error) {
	if w.refusal == nil {
		n, err = w.replyBody.Read(p)
		w.read += int64(n)
		if size := max(w.read, w.declared); size > maxAgentMessage {
			w.refusal = exhausted(errHugeMessage)
		} else {
			w.refusal = w.hold(forReply, replyWeight(size))
		}
	}
	if w.refusal != nil {
		return 0, w.refusal
	}
	return n, err
}

// streamedReply pays for one message at a time, by the size in its envelope.
type streamedReply struct {
	replyBody
	isProcess bool
	envelope  [envelopeSize]byte
	// unread is the rest of the envelope, and left that of its message.
	unread []byte
	left   int64
	err    error
}

func (s *streamedReply) Read(p []byte) (n int, err error) {
	if s.err == nil && len(s.unread) == 0 && s.left == 0 {
		s.err = s.nextMessage()
	}
	switch {
	case s.err != nil:
		return 0, s.err
	case len(s.unread) > 0:
		n = copy(p, s.unread)
		s.unread = s.unread[n:]
	default:
		n, err = s.replyBody.Read(p[:min(int64(len(p)), s.left)])
		s.left -= int64(n)
	}
	return n, err
}

func (s *streamedReply) nextMessage() error {
	// The last message has been passed on, and the next may be long in coming.
	if err := s.hold(forMessage, 0); err != nil {
		return err
	}
	if _, err := io.ReadFull(s.ReadCloser, s.envelope[:]); err != nil {
		return err
	}
	// Any flag marks the end of the stream.
	s.isJSON = s.envelope[0] != 0
	s.unread, s.left = s.envelope[:], int64(binary.BigEndian.Uint32(s.envelope[1:]))
	switch {
	case s.left > maxAgentMessage:
		return exhausted(errHugeMessage)
	case s.isProcess && !s.isJSON && s.left > smallReply:
		return s.hold(forMessage, s.left*outputByteWeight)
	default:
		return s.hold(forMessage, replyWeight(s.left))
	}
}
