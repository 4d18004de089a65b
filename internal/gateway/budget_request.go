package gateway

import (
	"io"
	"net/http"
)

const (
	// A request message is decoded, translated and encoded again.
	requestByteWeight = 4
	smallRequest      = callWeight / requestByteWeight
	// gzipRatio is the most that a byte can unpack to.
	gzipRatio = 1032
)

// meterRequest has the caller's account pay for a request's messages before they are decoded.
func meterRequest(r *http.Request, limit int64) {
	ratio := int64(1)
	for _, name := range [...]string{"Content-Encoding", "Connect-Content-Encoding", "Grpc-Encoding"} {
		if encoding := r.Header[name]; len(encoding) > 0 && encoding[0] != "identity" {
			ratio = gzipRatio
		}
	}
	if r.ContentLength >= 0 && r.ContentLength <= smallRequest/ratio {
		return
	}
	paid := int64(smallRequest)
	pay := func(size int64) error {
		if size = min(min(size, limit)*ratio, limit); size <= paid {
			return nil
		}
		err := callOf(r.Context()).memory.hold(r.Context(), forRequest, size*requestByteWeight)
		if err == nil {
			paid = size
		}
		return err
	}
	if isEnveloped(r) {
		// A stream of input pays for its largest message, however much went before.
		r.Body = &envelopes{ReadCloser: r.Body, admit: func(_ byte, size int64) error { return pay(size) }}
	} else {
		r.Body = &wholeRequest{ReadCloser: r.Body, declared: r.ContentLength, pay: pay}
	}
}

type wholeRequest struct {
	io.ReadCloser
	declared, read int64
	pay            func(size int64) error
}

func (w *wholeRequest) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.read += int64(n)
	if refusal := w.pay(max(w.read, w.declared)); refusal != nil {
		return 0, refusal
	}
	return n, err
}
