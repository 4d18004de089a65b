package gateway

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"

	"hutch/internal/lobby"
)

const (
	// The key and its prefix make the name of an extended attribute.
	maxMetadataKey = 246
	maxMetadata    = 4096
	// drainLimit is how long a refused upload may go on arriving.
	drainLimit = 30 * time.Second
)

// An uploadRoute lets its caller finish sending after an error. A reset would lose
// the reply for a client that reads only once it has written.
type uploadRoute plainRoute

func (serve uploadRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := serve(w, r); err != nil {
		answerEarly(w, r, func() { writeError(w, err) })
	}
}

// answerEarly sends a reply while the request may still be arriving, and drops the rest of that.
func answerEarly(w http.ResponseWriter, r *http.Request, answer func()) {
	dropRest := beginEarlyAnswer(w, r)
	answer()
	dropRest()
}

func beginEarlyAnswer(w http.ResponseWriter, r *http.Request) (dropRest func()) {
	if r.ProtoMajor != 1 {
		return func() {}
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Connection", "close")
	return func() {
		if r.Context().Err() == nil && control.Flush() == nil && control.SetReadDeadline(time.Now().Add(drainLimit)) == nil {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}
}

// writtenFile has no key that E2B's reply lacks, because its clients' tests compare exactly.
type writtenFile struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func describeWritten(name string, metadata map[string]string) writtenFile {
	return writtenFile{Name: path.Base(name), Path: name, Type: "file", Metadata: metadata}
}

func (g *Gateway) serveUpload(w http.ResponseWriter, r *http.Request) error {
	read := readRaw
	switch media, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case media == "multipart/form-data" && params["boundary"] != "":
		read = form{boundary: params["boundary"]}.read
	case media != "application/octet-stream":
		return failure(http.StatusBadRequest, "Content-Type is %.200q, but must be multipart/form-data with a boundary, or application/octet-stream", r.Header.Get("Content-Type"))
	}
	files, err := g.upload(r, read)
	if err == nil {
		writeJSON(w, http.StatusOK, files)
	}
	return err
}

func (g *Gateway) serveNativeUpload(w http.ResponseWriter, r *http.Request) error {
	files, err := g.upload(r, readRaw)
	if err == nil {
		writeJSON(w, http.StatusOK, files[0])
	}
	return err
}

// An uploadBody is a request's body, decompressed.
type uploadBody struct {
	io.Reader
	// size is negative if it is not known ahead.
	size int64
	// path is the query's, if it has one.
	path string
}

// upload stores the files that read finds in the request.
func (g *Gateway) upload(r *http.Request, read func(uploadBody, *delivery) error) ([]writtenFile, error) {
	user, name, err := fileOf(r)
	if err != nil {
		return nil, err
	}
	metadata, err := metadataOf(r.Header)
	if err != nil {
		return nil, err
	}
	defer lobby.Gather(r)()
	body := uploadBody{Reader: r.Body, size: r.ContentLength, path: name}
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		if body, err = gunzip(body, read, g.limits.UploadBytes); err != nil {
			return nil, err
		}
	default:
		return nil, failure(http.StatusBadRequest, "Content-Encoding is %.200q, but must be gzip or identity", encoding)
	}

	to := newDelivery(r.Context(), user, metadata, g.limits.UploadBytes)
	paths, err := to.finish(read(body, to))
	files := make([]writtenFile, len(paths))
	for i, name := range paths {
		files[i] = describeWritten(name, metadata)
	}
	return files, err
}

func readRaw(body uploadBody, to *delivery) error {
	switch {
	case body.path == "":
		return failure(http.StatusBadRequest, "the upload names no file: add ?path=")
	case body.size > to.limit:
		return to.tooLarge(body.path)
	default:
		return to.add(body.path, body)
	}
}

func unreadable(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return failure(http.StatusBadRequest, "the upload is incomplete or malformed: %.200v", err)
}

var printableASCII = regexp.MustCompile(`^[ -~]*$`)

func metadataOf(header http.Header) (map[string]string, error) {
	metadata, size := map[string]string{}, 0
	for name, values := range header {
		key, ok := strings.CutPrefix(name, "X-Metadata-")
		if !ok {
			continue
		}
		key, value := strings.ToLower(key), strings.Join(values, ", ")
		switch size += len(key) + len(value); {
		case key == "" || len(key) > maxMetadataKey:
			return nil, failure(http.StatusBadRequest, "a metadata key must have 1 to %d bytes, not %d", maxMetadataKey, len(key))
		case size > maxMetadata:
			return nil, failure(http.StatusBadRequest, "the metadata is larger than the limit of %d bytes", maxMetadata)
		case !printableASCII.MatchString(value):
			return nil, failure(http.StatusBadRequest, "the value of the metadata key %q must be printable ASCII", key)
		}
		metadata[key] = value
	}
	return metadata, nil
}
