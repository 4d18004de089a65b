package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"hutch/internal/gen/hutchv1"
)

const (
	// A reply is decoded, translated, and written as JSON.
	replyByteWeight = 8
	itemWeight      = 256
	// A process's events hold no lists, and their output is passed on in pieces.
	outputByteWeight = 2
	// smallReply is covered by callWeight, so that an exit status or an
	// acknowledgement is never refused.
	smallReply = 1 << 10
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

// meterReply bounds what is read of an agent's reply, and has the caller's account
// pay for it first. The request says what kind it is, because the agent may lie.
func meterReply(r *http.Request, reply *http.Response) {
	ok := reply.StatusCode == http.StatusOK
	body := replyBody{ReadCloser: reply.Body, ctx: r.Context(), isJSON: !ok}
	switch path := r.URL.Path; {
	case path == "/v1/files" && (ok || reply.StatusCode == http.StatusPartialContent):
	case ok && r.Header.Get("Content-Type") == "application/connect+proto":
		isProcess := path == hutchv1.ProcessServiceStartProcedure || path == hutchv1.ProcessServiceAttachProcedure
		reply.Body = streamedReply(&body, isProcess)
	default:
		reply.Body = &wholeBody{ReadCloser: &body, declared: reply.ContentLength, admit: body.admitWhole}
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

func (b *replyBody) hold(weight int64) error {
	return callOf(b.ctx).memory.hold(b.ctx, forMessage, weight)
}

// admitWhole stops at the limit. Connect would read on, only to report the size.
func (b *replyBody) admitWhole(size int64) error {
	if size > maxAgentMessage {
		return exhausted(errHugeMessage)
	}
	return callOf(b.ctx).memory.raise(b.ctx, forReply, replyWeight(size))
}

// streamedReply pays for one message at a time, by the size in its envelope.
func streamedReply(body *replyBody, isProcess bool) *envelopes {
	return &envelopes{
		ReadCloser: body,
		// The last message has been passed on, and the next may be long in coming.
		between: func() error { return body.hold(0) },
		admit: func(flags byte, size int64) error {
			// Any flag marks the end of the stream.
			switch body.isJSON = flags != 0; {
			case size > maxAgentMessage:
				return exhausted(errHugeMessage)
			case isProcess && !body.isJSON && size > smallReply:
				return body.hold(size * outputByteWeight)
			default:
				return body.hold(replyWeight(size))
			}
		},
	}
}
