package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
)

const (
	// rereads is how often a small file is read again because it changed meanwhile.
	rereads = 16
	// bulkSize is how much of a large file is sent for three system calls.
	bulkSize = 1 << 20
)

var (
	bulks = sync.Pool{New: func() any { return new([bulkSize]byte) }}
	// bulkTurns are few, since a slow reader holds its buffer out of the sandbox's memory.
	bulkTurns = make(chan struct{}, 8)
)

var errChanged = failure(connect.CodeAborted, "the file changed while it was being read")

// A source is a regular file that is open for reading, and the version of it that is meant.
type source struct {
	fd      descriptor
	version unix.Stat_t
}

func (a *actor) openSource(path string) (*source, error) {
	var s source
	regular := func() error {
		if kind(&s.version) == unix.S_IFREG {
			return nil
		} else if kind(&s.version) == unix.S_IFDIR {
			return unix.EISDIR
		}
		return failure(connect.CodeInvalidArgument, "cannot read '%s': it is not a regular file", path)
	}
	err := a.do(func() (err error) {
		// Looked at first, because merely opening a FIFO or a device disturbs it.
		if err := unix.Stat(path, &s.version); err != nil {
			return missingBelowFile(err)
		}
		if err := regular(); err != nil {
			return err
		}
		if s.fd, err = open(path, unix.O_RDONLY, 0); err != nil {
			return err
		}
		if err = unix.Fstat(int(s.fd), &s.version); err == nil {
			err = regular()
		}
		if err != nil {
			_ = s.fd.Close()
		}
		return err
	})
	return &s, explain(err, "read", path)
}

// differs reports whether the bytes may have changed. Being replaced or removed
// touches the change time of the old file, but leaves it whole.
func differs(before, now *unix.Stat_t) bool {
	return now.Size != before.Size || now.Mtim != before.Mtim || now.Ctim != before.Ctim && now.Nlink == before.Nlink
}

// head fills the buffer from the start of the file, and moves on to the version
// that it read. The size in that version is not to be trusted: procfs says zero.
func (s *source) head(buffer []byte) ([]byte, error) {
	for range rereads {
		filled := 0
		for filled < len(buffer) {
			n, err := unix.Pread(int(s.fd), buffer[filled:], int64(filled))
			if err != nil {
				return nil, err
			}
			if filled += n; n == 0 || int64(filled) == s.version.Size {
				break
			}
		}
		before := s.version
		if err := unix.Fstat(int(s.fd), &s.version); err != nil || !differs(&before, &s.version) {
			return buffer[:filled], err
		}
	}
	return nil, errChanged
}

// steadyFile gives no byte of any version but one.
type steadyFile struct {
	*os.File
	version unix.Stat_t
	fd      int
}

// steady takes over the source's descriptor.
func (s *source) steady() steadyFile {
	return steadyFile{File: s.fd.file(), version: s.version, fd: int(s.fd)}
}

func (f steadyFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	var now unix.Stat_t
	if unix.Fstat(f.fd, &now) != nil || differs(&f.version, &now) {
		return 0, errChanged
	}
	return n, err
}

// toEnd reads until the file ends, whatever its size says.
func (f steadyFile) toEnd() io.Reader { return io.NewSectionReader(f, 0, 1<<62) }

func (s *service) serveDownload(w http.ResponseWriter, r *http.Request) {
	if err := s.download(w, r); err != nil {
		_ = errorWriter.Write(w, r, err)
	}
}

func (s *service) download(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	who, path, err := s.begin(query.Get("user"), query.Get("path"))
	if err != nil {
		return err
	}
	defer who.rest()
	from, err := who.openSource(path)
	if err != nil {
		return err
	}
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	w.Header().Set("Content-Type", "application/octet-stream")

	if from.version.Size < chunkSize {
		content, err := from.head(buffer[:])
		if err != nil || len(content) < chunkSize {
			_ = from.fd.Close()
			if err == nil {
				serveVersion(inOneWrite{w}, r, &from.version, bytes.NewReader(content))
			}
			return explain(err, "read", path)
		}
	}
	file := from.steady()
	defer file.Close()
	if from.version.Size < chunkSize {
		// Its size is a fiction, and only its end will tell.
		if _, err := io.CopyBuffer(struct{ io.Writer }{w}, file.toEnd(), buffer[:]); err != nil {
			panic(http.ErrAbortHandler)
		}
		return nil
	}
	who.rest()
	through := buffer[:]
	select {
	case bulkTurns <- struct{}{}:
		bulk := bulks.Get().(*[bulkSize]byte)
		defer func() { bulks.Put(bulk); <-bulkTurns }()
		through = bulk[:]
	default:
	}
	// If the file changes, the reply falls short of its length, and the connection is cut.
	serveVersion(inChunks{w, through}, r, &from.version, io.NewSectionReader(file, 0, from.version.Size))
	return nil
}

func serveVersion(w http.ResponseWriter, r *http.Request, version *unix.Stat_t, content io.ReadSeeker) {
	modified := time.Unix(version.Mtim.Unix())
	if version.Size > 0 {
		w.Header().Set("Etag", fmt.Sprintf(`"%x-%x-%x"`, version.Size, version.Mtim.Nano(), version.Ctim.Nano()))
	} else {
		// What procfs shows changes, and its times do not.
		modified = time.Time{}
	}
	http.ServeContent(w, r, "", modified, content)
}

// inOneWrite hides the ReadFrom of net/http, which sends the first 512 bytes apart.
type inOneWrite struct{ http.ResponseWriter }

// inChunks copies with fewer system calls than io.Copy would.
type inChunks struct {
	http.ResponseWriter
	buffer []byte
}

func (w inChunks) ReadFrom(r io.Reader) (int64, error) {
	n, err := io.CopyBuffer(struct{ io.Writer }{w.ResponseWriter}, r, w.buffer)
	if errors.Is(err, errChanged) && n == 0 {
		// The headers must still get out, or the caller would blame the link.
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
	return n, err
}
