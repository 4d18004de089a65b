package interpreter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	keepaliveInterval = 5 * time.Second
	// Text is gathered for this long, because programs count on a quick cell's
	// output coming in one piece, as it does from Jupyter.
	gatherInterval = 50 * time.Millisecond
	gatherBytes    = 64 << 10
)

// An output takes what a cell produces. It may be called from several
// goroutines, and after the cell has ended.
type output interface {
	print(stream string, data []byte)
	send(event any)
}

type bareEvent struct {
	Type string `json:"type"`
}

type countEvent struct {
	Type  string `json:"type"`
	Count int    `json:"execution_count"`
}

type textEvent struct {
	Type      string    `json:"type"`
	Text      string    `json:"text"`
	Timestamp time.Time `json:"timestamp"`
}

type errorEvent struct {
	Type      string `json:"type"`
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// An eventStream is the reply to /execute: one JSON object a line. It ignores
// write errors, since a caller that has gone also ends the request's context.
type eventStream struct {
	w     io.Writer
	flush func() error

	mu             sync.Mutex
	stdout, stderr []byte
	// timer flushes what is gathered, or else sends a keepalive. A quick cell ends
	// before it fires, and its whole reply is one packet.
	timer    *time.Timer
	gathered bool
	ended    bool
}

func newEventStream(w io.Writer, flush func() error) *eventStream {
	s := &eventStream{w: w, flush: flush, gathered: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(gatherInterval, s.tick)
	return s
}

func (s *eventStream) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	if !s.gathered {
		s.write(bareEvent{"keepalive"})
	}
	s.writeText()
	_ = s.flush()
	s.gathered = false
	s.timer.Reset(keepaliveInterval)
}

func (s *eventStream) gather(add func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	add()
	if !s.gathered {
		s.gathered = true
		s.timer.Reset(gatherInterval)
	}
}

func (s *eventStream) print(stream string, data []byte) {
	s.gather(func() {
		if stream == "stderr" {
			s.stderr = append(s.stderr, data...)
		} else {
			s.stdout = append(s.stdout, data...)
		}
		if len(s.stdout)+len(s.stderr) >= gatherBytes {
			s.writeText()
		}
	})
}

func (s *eventStream) send(event any) {
	s.gather(func() {
		if _, isCount := event.(countEvent); !isCount { // it may be overtaken by the first output
			s.writeText()
		}
		s.write(event)
	})
}

func (s *eventStream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.timer.Stop()
	s.writeText()
	s.write(bareEvent{"end_of_execution"})
}

func (s *eventStream) writeText() {
	s.stdout = s.writeStream("stdout", s.stdout)
	s.stderr = s.writeStream("stderr", s.stderr)
}

// writeStream returns the start of a character whose end has not come yet.
func (s *eventStream) writeStream(name string, text []byte) []byte {
	whole := len(text)
	for i := whole - 1; !s.ended && i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if !utf8.FullRune(text[i:]) {
			whole = i
		}
	}
	if whole > 0 {
		s.write(textEvent{name, string(text[:whole]), time.Now().UTC()})
	}
	return append(text[:0], text[whole:]...)
}

func (s *eventStream) write(event any) {
	line, err := json.Marshal(event)
	if err != nil {
		s.write(errorEvent{Type: "error", Name: "KernelError", Value: err.Error()})
		return
	}
	_, _ = s.w.Write(append(escapeNonASCII(line), '\n'))
}

// escapeNonASCII rewrites JSON in ASCII. Older JavaScript SDKs decode each piece
// of the reply by itself, which garbles a character that is split between two,
// and the Python SDK takes U+0085 for the end of a line.
func escapeNonASCII(line []byte) []byte {
	const hex = "0123456789abcdef"
	var escaped []byte
	var units [2]uint16
	copied := 0
	for i := 0; i < len(line); {
		if line[i] < utf8.RuneSelf {
			i++
			continue
		}
		r, size := utf8.DecodeRune(line[i:])
		escaped = append(escaped, line[copied:i]...)
		for _, u := range utf16.AppendRune(units[:0], r) {
			escaped = append(escaped, '\\', 'u', hex[u>>12], hex[u>>8&15], hex[u>>4&15], hex[u&15])
		}
		i += size
		copied = i
	}
	if escaped == nil {
		return line
	}
	return append(escaped, line[copied:]...)
}

// A transcript keeps the end of output that no caller asked for, to explain a failure.
type transcript struct {
	mu   sync.Mutex
	tail []byte
	err  error
}

func (t *transcript) print(_ string, data []byte) {
	const keep = 2 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tail = append(t.tail, data...)
	t.tail = t.tail[max(0, len(t.tail)-keep):]
}

func (t *transcript) send(event any) {
	if failed, ok := event.(errorEvent); ok {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.err = errors.Join(t.err, fmt.Errorf("%s: %s", failed.Name, failed.Value))
	}
}

func (t *transcript) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.tail)
}
