package gateway

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
)

var (
	conditionHeaders = []string{"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"}
	versionHeaders   = []string{"Accept-Ranges", "Content-Length", "Content-Range", "Etag", "Last-Modified"}
	byteRanges       = regexp.MustCompile(`^multipart/byteranges; boundary=\w+$`)
)

func serveDownload(w http.ResponseWriter, r *http.Request) error {
	user, name, err := fileOf(r)
	if err != nil {
		return err
	}
	compress, err := wantsGzip(r.Header.Get("Accept-Encoding"))
	if err != nil {
		return err
	}
	// Even for HEAD, whose reply could not carry the reason for an error.
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, agentURL+"/v1/files?"+url.Values{"user": {user}, "path": {name}}.Encode(), nil)
	if err != nil {
		return err
	}
	copyHeaders(request.Header, r.Header, conditionHeaders)
	compress = compress && len(request.Header) == 0
	reply, err := linkOf(r.Context()).Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()

	switch reply.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
		reply.Body = resumable(request, reply)
		defer reply.Body.Close()
		return sendFile(w, r, name, reply, compress)
	case http.StatusNotModified:
		copyHeaders(w.Header(), reply.Header, []string{"Etag", "Last-Modified"})
		w.WriteHeader(reply.StatusCode)
		return nil
	case http.StatusPreconditionFailed:
		return failure(reply.StatusCode, "the file is not the version that the request's condition names")
	case http.StatusRequestedRangeNotSatisfiable:
		copyHeaders(w.Header(), reply.Header, []string{"Content-Range"})
		return failure(reply.StatusCode, "the range is malformed or lies outside the file")
	default:
		return agentError(reply)
	}
}

func copyHeaders(to, from http.Header, names []string) {
	for _, name := range names {
		if values := from[name]; values != nil {
			to[name] = values
		}
	}
}

func sendFile(w http.ResponseWriter, r *http.Request, name string, reply *http.Response, compress bool) error {
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	// Until a byte has come, a failure can still be explained.
	first, err := io.ReadAtLeast(reply.Body, buffer[:], 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return failure(http.StatusConflict, "the file changed while it was being read, or the link to the sandbox broke")
	}

	h := w.Header()
	copyHeaders(h, reply.Header, versionHeaders)
	h.Set("Content-Type", cmp.Or(byteRanges.FindString(reply.Header.Get("Content-Type")), inertType(name)))
	h.Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": path.Base(name)}))
	h.Set("Content-Security-Policy", "sandbox")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "private, no-cache")
	h.Set("Vary", "Accept-Encoding")
	var body io.Writer = struct{ io.Writer }{w}
	finish := func() error { return nil }
	if compress && first > 0 {
		h.Set("Content-Encoding", "gzip")
		h.Del("Content-Length")
		if etag := h.Get("Etag"); etag != "" {
			h.Set("Etag", "W/"+etag)
		}
		compressor := newGzipWriter(w)
		body, finish = compressor, compressor.Close
	}
	w.WriteHeader(reply.StatusCode)
	if r.Method == http.MethodHead {
		return nil
	}
	if _, err = body.Write(buffer[:first]); err == nil {
		_, err = io.CopyBuffer(body, reply.Body, buffer[:])
	}
	if err != nil || finish() != nil {
		// A cut connection is the one way left to say that this is not the whole file.
		panic(http.ErrAbortHandler)
	}
	return nil
}

// inertType lets a browser show media and text, but gives it no page or script to run.
func inertType(name string) string {
	media := mime.TypeByExtension(path.Ext(name))
	switch family, _, _ := strings.Cut(media, "/"); {
	case family == "text":
		return "text/plain; charset=utf-8"
	case family == "image", family == "audio", family == "video", media == "application/pdf", media == "application/json":
		return media
	default:
		return "application/octet-stream"
	}
}

var refusedEncoding = regexp.MustCompile(`^q=0(\.0*)?$`)

// wantsGzip is true only for a caller that takes nothing else, or asks for gzip
// alone, as the SDKs' option does. Every HTTP library offers it among others, and
// on a local network it only slows a download.
func wantsGzip(header string) (bool, error) {
	accepted := map[string]bool{}
	for item := range strings.SplitSeq(strings.ToLower(strings.ReplaceAll(header, " ", "")), ",") {
		name, weight, _ := strings.Cut(item, ";")
		accepted[name] = !refusedEncoding.MatchString(weight)
	}
	takes := func(name string, unlisted bool) bool {
		for _, listed := range []string{name, "*"} {
			if yes, ok := accepted[listed]; ok {
				return yes
			}
		}
		return unlisted
	}
	switch {
	case takes("identity", true):
		return len(accepted) == 1 && accepted["gzip"], nil
	case takes("gzip", false):
		return true, nil
	default:
		return false, failure(http.StatusNotAcceptable, "Accept-Encoding must allow identity or gzip")
	}
}
