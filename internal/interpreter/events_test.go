package interpreter

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

type testEvent struct{ Type, Text, Name, Value string }

// readEvents is as strict as the SDKs: ASCII, one object a line, no blank line.
func readEvents(t *testing.T, r io.Reader) []testEvent {
	t.Helper()
	body, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(body, func(b byte) bool { return b >= utf8.RuneSelf }) {
		t.Fatalf("the reply is not ASCII: %q", body)
	}
	var events []testEvent
	for line := range bytes.Lines(body) {
		var event testEvent
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatalf("line %q: %v", line, err)
		}
		events = append(events, event)
	}
	return events
}

func textOf(events []testEvent, stream string) string {
	var text strings.Builder
	for _, event := range events {
		if event.Type == stream {
			text.WriteString(event.Text)
		}
	}
	return text.String()
}

func noFlush() error { return nil }

func FuzzTextSurvivesAnySplit(f *testing.F) {
	for size := range uint8(5) {
		f.Add([]byte("a\u00e9\u20ac\U0001f600\u0085\u2028\n\"\\"), size)
		f.Add([]byte("\xff\xe2\x82a\xf0\x9f\x98"), size)
	}
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		var reply bytes.Buffer
		stream := newEventStream(&reply, noFlush)
		for piece := range slices.Chunk(data, int(size)+1) {
			stream.print("stdout", piece)
			stream.send(bareEvent{"other"})
		}
		stream.end()
		// The conversion replaces each invalid byte, as encoding/json does.
		if got, want := textOf(readEvents(t, &reply), "stdout"), string([]rune(string(data))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestStreamGathersTextAndKeepsAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reply bytes.Buffer
		stream := newEventStream(&reply, noFlush)
		stream.print("stdout", []byte("a"))
		stream.print("stdout", []byte("b"))
		time.Sleep(keepaliveInterval + time.Second)
		stream.print("stderr", []byte("c"))
		time.Sleep(2 * gatherInterval)
		stream.print("stderr", []byte("d"))
		stream.end()
		stream.print("stdout", []byte("late"))
		time.Sleep(time.Hour)
		want := []testEvent{
			{Type: "stdout", Text: "ab"}, {Type: "keepalive"},
			{Type: "stderr", Text: "c"}, {Type: "stderr", Text: "d"}, {Type: "end_of_execution"},
		}
		if diff := cmp.Diff(want, readEvents(t, &reply)); diff != "" {
			t.Error(diff)
		}
	})
}
