package gateway

import "net/http"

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
	pay := func(size int64) error {
		if size = min(min(size, limit)*ratio, limit); size <= smallRequest {
			return nil
		}
		return callOf(r.Context()).memory.raise(r.Context(), forRequest, size*requestByteWeight)
	}
	if isEnveloped(r) {
		// A stream of input pays for its largest message, however much went before.
		r.Body = &envelopes{ReadCloser: r.Body, admit: func(_ byte, size int64) error { return pay(size) }}
	} else {
		r.Body = &wholeBody{ReadCloser: r.Body, declared: r.ContentLength, admit: pay}
	}
}
