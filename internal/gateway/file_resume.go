package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A resumingBody is a download that asks for the rest of the same version of its file
// when the link breaks, as it does when a sandbox moves.
type resumingBody struct {
	io.ReadCloser
	request *http.Request
	etag    string
	// next and last are offsets in the file, and began is where the current reply did.
	began, next, last int64
}

// resumable leaves alone a reply that has no version, or more than one range.
func resumable(request *http.Request, reply *http.Response) io.ReadCloser {
	b := &resumingBody{ReadCloser: reply.Body, request: request, etag: reply.Header.Get("Etag"), began: -1, last: reply.ContentLength - 1}
	if reply.StatusCode == http.StatusPartialContent {
		if _, err := fmt.Sscanf(reply.Header.Get("Content-Range"), "bytes %d-%d/", &b.next, &b.last); err != nil {
			return reply.Body
		}
	}
	if b.etag == "" {
		return reply.Body
	}
	return b
}

func (b *resumingBody) Read(p []byte) (int, error) {
	for {
		n, err := b.ReadCloser.Read(p)
		b.next += int64(n)
		// A reply that brought nothing is not followed by another.
		if err == nil || b.next > b.last || b.next == b.began || !b.resume() {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
	}
}

func (b *resumingBody) resume() bool {
	span := fmt.Sprintf("%d-%d", b.next, b.last)
	request := b.request.Clone(b.request.Context())
	request.Header = http.Header{"Range": {"bytes=" + span}, "If-Match": {b.etag}}
	reply, err := linkOf(request.Context()).Do(request)
	if err != nil {
		return false
	}
	if reply.StatusCode != http.StatusPartialContent || !strings.HasPrefix(reply.Header.Get("Content-Range"), "bytes "+span+"/") {
		_ = reply.Body.Close()
		return false
	}
	_ = b.Close()
	b.ReadCloser, b.began = reply.Body, b.next
	return true
}
