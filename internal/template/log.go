package template

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	// maxOutputLines is how much of its commands' output a build's log keeps.
	maxOutputLines = 10_000
	maxLineBytes   = 4096
	// A failed command's error repeats so many of its last lines.
	tailLines = 10
)

// A buildLog writes a build's log to the store.
type buildLog struct {
	store *store.Store
	build string
	// cancel ends the build.
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	count int
}

func (l *buildLog) add(step string, level slog.Level, lines ...string) {
	entries := make([]sandbox.BuildLogEntry, len(lines))
	for i, line := range lines {
		entries[i] = sandbox.BuildLogEntry{Time: time.Now(), Level: level, Step: step, Message: line}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.store.AppendBuildLog(context.Background(), l.build, l.count, entries)
	l.count += len(entries)
	if errors.Is(err, sandbox.ErrConflict) {
		l.cancel(errors.New("the template was deleted"))
	} else if err != nil {
		slog.Warn("cannot write a build's log", "build", l.build, "error", err)
	}
}

func (b *builder) log(level slog.Level, lines ...string) { b.sink(b.step, level, lines...) }

func (b *builder) logf(format string, args ...any) {
	b.log(slog.LevelInfo, fmt.Sprintf(format, args...))
}

// logOutput logs what a command printed, up to the build's limit.
func (b *builder) logOutput(lines []string) {
	before := int(b.outputLines.Add(int64(len(lines)))) - len(lines)
	room := maxOutputLines - before
	if room > 0 {
		b.log(slog.LevelInfo, lines[:min(room, len(lines))]...)
	}
	if room >= 0 && room < len(lines) {
		b.log(slog.LevelWarn, fmt.Sprintf("Output beyond %d lines is left out", maxOutputLines))
	}
}

// An output cuts what a command prints into lines.
type output struct {
	// emit, if set, is given lines as they are finished.
	emit    func(lines []string)
	partial []byte
	tail    []string
}

func (o *output) Write(data []byte) (int, error) {
	var lines []string
	for line := range bytes.Lines(data) {
		o.partial = append(o.partial, line[:min(len(line), maxLineBytes-len(o.partial))]...)
		if line[len(line)-1] != '\n' {
			break
		}
		// Of a progress bar, which redraws its line, the last state is enough.
		text := strings.TrimRight(string(o.partial), "\r\n")
		if text = text[strings.LastIndexByte(text, '\r')+1:]; text != "" {
			lines = append(lines, strings.ToValidUTF8(text, "\uFFFD"))
		}
		o.partial = o.partial[:0]
	}
	o.tail = append(o.tail, lines[max(0, len(lines)-tailLines):]...)
	o.tail = o.tail[max(0, len(o.tail)-tailLines):]
	if o.emit != nil && len(lines) > 0 {
		o.emit(lines)
	}
	return len(data), nil
}

// end finishes the last line, and returns the last few.
func (o *output) end() string {
	_, _ = o.Write([]byte("\n"))
	return strings.Join(o.tail, "\n")
}
