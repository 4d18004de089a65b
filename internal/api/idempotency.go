package api

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"io"
	"net/http"
	"regexp"
	"strings"

	"hutch/internal/auth"
	"hutch/internal/control"
)

var idempotencyKey = regexp.MustCompile(`^[!-~]{1,255}$`)

func changesSandbox(pattern string) bool {
	method, path, _ := strings.Cut(pattern, " ")
	return method != http.MethodGet && strings.HasPrefix(strings.TrimPrefix(path, "/v2"), "/sandboxes")
}

// idempotent answers a repeat of a request that has an Idempotency-Key with the
// first reply.
func (s *Server) idempotent(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if len(r.Header.Values("Idempotency-Key")) == 0 {
			next(w, r)
			return
		}
		status, body, err := s.serveOnce(w, r, next)
		if err != nil {
			writeError(w, r, err)
			return
		}
		writeEncoded(w, status, body)
	}
}

func (s *Server) serveOnce(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) (status int, body []byte, err error) {
	key := r.Header.Get("Idempotency-Key")
	if !idempotencyKey.MatchString(key) {
		return 0, nil, failure(http.StatusBadRequest, "Idempotency-Key must be 1 to 255 visible ASCII characters")
	}
	request, err := readBody(w, r)
	if err != nil {
		return 0, nil, err
	}
	fingerprint := s.master.Token(auth.Fingerprint, r.Method+" "+r.URL.RequestURI()+" "+canonical(request))
	reply, err := s.control.Once(r.Context(), teamID(r), key, fingerprint, func(ctx context.Context) control.Reply {
		inner := r.WithContext(ctx)
		inner.Body = io.NopCloser(bytes.NewReader(request))
		recorded := recorder{header: w.Header(), status: http.StatusOK}
		next(&recorded, inner)
		return control.Reply{Status: recorded.status, Body: s.master.Seal(fingerprint, recorded.Bytes())}
	})
	if err != nil {
		return 0, nil, err
	}
	body, err = s.master.Unseal(fingerprint, reply.Body)
	return reply.Status, body, err
}

// canonical makes bodies equal that differ only in spacing or the order of fields.
func canonical(body []byte) string {
	value := jsontext.Value(body).Clone()
	if value.Canonicalize() != nil {
		return string(body)
	}
	return string(value)
}

// recorder holds a reply's status and body back until they are stored.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
