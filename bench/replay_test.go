package bench

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"hutch/test/harness"
)

// replayer is the server that does no work, which shows what the SDK alone costs.
// It passes a request to Hutch the first time that it sees it, and from then on
// reads the request and sends the same reply from memory.
type replayer struct {
	hutch   http.Handler
	replies sync.Map
}

func newReplayer(server *harness.Server) *replayer {
	target, _ := url.Parse(server.URL)
	return &replayer{hutch: httputil.NewSingleHostReverseProxy(target)}
}

func (p *replayer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/forget" {
		p.replies.Clear()
		return
	}
	key := r.Method + " " + r.RequestURI + " " + r.Header.Get("E2b-Sandbox-Id")
	if strings.Contains(r.Header.Get("Content-Type"), "json") {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		key += " " + string(body)
	}
	known, _ := p.replies.Load(key)
	reply, ok := known.(*httptest.ResponseRecorder)
	if ok {
		_, _ = io.Copy(io.Discard, r.Body)
	} else {
		reply = httptest.NewRecorder()
		p.hutch.ServeHTTP(reply, r)
		p.replies.Store(key, reply)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}
