package interpreter

import (
	"encoding/json"
	"regexp"
	"strings"
)

// A message is what a kernel publishes while it runs a cell, as the Jupyter
// protocol defines it, cut down to the fields that are used here.
type message struct {
	Parent  string  `json:"parent"`
	Type    string  `json:"msg_type"`
	Content content `json:"content"`
}

type content struct {
	State      string                     `json:"execution_state"`
	Count      int                        `json:"execution_count"`
	Name       string                     `json:"name"`
	Text       string                     `json:"text"`
	Data       map[string]json.RawMessage `json:"data"`
	ErrorName  string                     `json:"ename"`
	ErrorValue string                     `json:"evalue"`
	Traceback  []string                   `json:"traceback"`
}

var terminalColour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// event is the message as the SDKs know it, or nil if they have no use for it.
func (m message) event() any {
	switch c := m.Content; m.Type {
	case "execute_input":
		return countEvent{"number_of_executions", c.Count}
	case "execute_result", "display_data", "update_display_data":
		return resultEvent(c.Data, m.Type == "execute_result")
	case "error":
		traceback := terminalColour.ReplaceAllString(strings.Join(c.Traceback, "\n"), "")
		return errorEvent{"error", c.ErrorName, c.ErrorValue, traceback}
	}
	return nil
}

var resultFields = map[string]string{
	"text/plain":             "text",
	"text/html":              "html",
	"text/markdown":          "markdown",
	"text/latex":             "latex",
	"image/svg+xml":          "svg",
	"image/png":              "png",
	"image/jpeg":             "jpeg",
	"application/pdf":        "pdf",
	"application/json":       "json",
	"application/javascript": "javascript",
	"e2b/data":               "data",
	"e2b/chart":              "chart",
}

func resultEvent(bundle map[string]json.RawMessage, isMain bool) map[string]any {
	event := map[string]any{"type": "result", "is_main_result": isMain}
	extra := map[string]json.RawMessage{}
	for mimeType, value := range bundle {
		field, known := resultFields[mimeType]
		var text string
		switch {
		case field == "text" && json.Unmarshal(value, &text) == nil:
			event[field] = stripQuotes(text)
		case !known || field == "text":
			extra[mimeType] = value
			event["extra"] = extra
		default:
			event[field] = value
		}
	}
	return event
}

// stripQuotes makes the result of 'abc' read abc, as it does at E2B.
func stripQuotes(text string) string {
	if len(text) >= 2 && (text[0] == '\'' || text[0] == '"') && text[len(text)-1] == text[0] {
		return text[1 : len(text)-1]
	}
	return text
}
