// Package console is the user's terminal: text that is safe to show on it,
// progress, and raw mode.
package console

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Printable spells out whatever could move the cursor, start an escape code or
// reorder a line, as Go would in a string.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// Prose is Printable for text whose line breaks and tabs are to stay.
func Prose(text string) string {
	var out strings.Builder
	for {
		end := strings.IndexAny(text, "\n\t")
		if end < 0 {
			return out.String() + Printable(text)
		}
		out.WriteString(Printable(text[:end]) + text[end:end+1])
		text = text[end+1:]
	}
}

// Row joins the cells of a table with tabs, and shows an empty one as a dash.
func Row(cells ...any) string {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = Printable(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	return strings.Join(texts, "\t")
}

// JSON writes v on one line if indent is empty. It escapes what Printable would,
// some of which JSON allows as it is.
func JSON(w io.Writer, v any, indent string) error {
	var encoded, out strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
