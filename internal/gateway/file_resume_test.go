package gateway

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// brokenAfter cuts the connection once it has sent so many bytes.
type brokenAfter struct {
	http.ResponseWriter
	bytes int
}

func (w brokenAfter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.bytes)])
	if n < len(p) {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func TestABrokenDownloadGoesOnInTheSameVersion(t *testing.T) {
	const content = "0123456789"
	for name, c := range map[string]struct {
		ranges string
		// bytes get through in each reply, and changes says that each is of a new version.
		bytes   int
		changes bool
		// want is empty if the download must fail.
		want string
	}{
		"whole":       {bytes: 3, want: content},
		"range":       {ranges: "bytes=2-8", bytes: 3, want: content[2:9]},
		"changed":     {bytes: 3, changes: true},
		"no progress": {bytes: 0},
	} {
		t.Run(name, func(t *testing.T) {
			var version atomic.Int32
			var reply *httptest.ResponseRecorder
			defer func() {
				got := ""
				if recover() == nil && reply.Code < http.StatusMultipleChoices {
					got = reply.Body.String()
				}
				if got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			}()
			reply = askScripted(t, func(w http.ResponseWriter, r *http.Request) {
				if c.changes {
					version.Add(1)
				}
				if r.Header.Get("Range") == "" {
					r.Header.Set("Range", c.ranges)
				}
				w.Header().Set("Etag", fmt.Sprintf(`"%d"`, version.Load()))
				http.ServeContent(brokenAfter{w, c.bytes}, r, "", time.Time{}, strings.NewReader(content))
			}, "GET", "/files?path=a", "", "")
		})
	}
}
