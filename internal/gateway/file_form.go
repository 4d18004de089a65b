package gateway

import (
	"bufio"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
	"strings"
	"sync"
)

// formOverhead is what a form may hold, besides a file, before the next file begins.
const formOverhead = 1 << 20

// The multipart package asks for only 4 KiB at a time.
var formReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, chunkSize) }}

// A form is a multipart upload.
type form struct {
	boundary string
}

func (f form) read(body uploadBody, to *delivery) error {
	if body.path != "" && body.size-formOverhead > to.limit {
		return to.tooLarge(body.path)
	}
	buffered := formReaders.Get().(*bufio.Reader)
	defer formReaders.Put(buffered)
	buffered.Reset(body)
	defer buffered.Reset(nil)
	allowance := &io.LimitedReader{R: buffered, N: formOverhead}
	parts := multipart.NewReader(allowance, f.boundary)
	for {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF && to.count == 0: //nolint:errorlint // A wrapped one means that the form was cut short.
			return failure(http.StatusBadRequest, `the form has no part named "file"`)
		case err == io.EOF: //nolint:errorlint // As above.
			return nil
		case err != nil && allowance.N == 0:
			return failure(http.StatusRequestEntityTooLarge, `the form holds more than %d bytes outside its parts named "file"`, formOverhead)
		case err != nil:
			return unreadable(err)
		}
		field, name, err := f.disposition(part.Header.Get("Content-Disposition"))
		if err != nil {
			return unreadable(err)
		} else if field != "file" {
			continue
		}
		if body.path != "" {
			name = body.path
		} else if name == "" {
			return failure(http.StatusBadRequest, "the upload names no file: add ?path=, or give the part a filename")
		}
		allowance.N = to.limit + formOverhead
		if err := to.add(name, part); err != nil {
			return err
		}
		allowance.N = formOverhead
	}
}

var (
	browserDisposition = regexp.MustCompile(`^form-data; name="([^"]*)"; filename="([^"]*)"$`)
	// Neither kind of client escapes a percent sign, so no other escape is undone.
	browserEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")
	pythonEscapes  = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r", "%09", "\t")
)

// disposition gives the name of a part and its whole filename.
//
// Browsers, Node and curl follow HTML, where a backslash is itself; Python and Go
// follow MIME, where it is an escape. Only the former begin a boundary with dashes.
func (f form) disposition(header string) (field, filename string, err error) {
	if m := browserDisposition.FindStringSubmatch(header); m != nil && strings.HasPrefix(f.boundary, "--") {
		return m[1], browserEscapes.Replace(m[2]), nil
	}
	_, params, err := mime.ParseMediaType(header)
	if err != nil {
		return "", "", errors.New("a part's Content-Disposition cannot be read")
	}
	return params["name"], pythonEscapes.Replace(params["filename"]), nil
}
