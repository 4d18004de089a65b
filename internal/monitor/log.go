// Package monitor shows an operator what the server does: its log, its audit log
// and its metrics. It only observes, so no request depends on it.
package monitor

import (
	"context"
	"io"
	"log"
	"log/slog"
	"regexp"
	"strings"
)

// NewLogger writes lines of key=value pairs, or of JSON.
func NewLogger(w io.Writer, level slog.Level, asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if err, ok := attr.Value.Any().(error); ok {
			return slog.String(attr.Key, redact(err.Error()))
		}
		if attr.Value.Kind() == slog.KindString {
			return slog.String(attr.Key, redact(attr.Value.String()))
		}
		return attr
	}}
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// Nothing logs a secret on purpose. These catch one that a caller put in the wrong
// place, or that a library quoted in an error.
var secrets = []struct {
	hint    string
	pattern *regexp.Regexp
}{
	{"e2b_", regexp.MustCompile(`(e2b_)[0-9a-f]{16,}()`)},
	{"whsec_", regexp.MustCompile(`(whsec_)[\w+/=]{16,}()`)},
	{"@", regexp.MustCompile(`(://)[^/\s"]+(@)`)},
	{"?", regexp.MustCompile(`(\?)[^\s"=]+=[^\s"]*()`)},
}

func redact(text string) string {
	for _, secret := range secrets {
		if strings.Contains(text, secret.hint) {
			text = secret.pattern.ReplaceAllString(text, "${1}REDACTED${2}")
		}
	}
	return text
}

// HTTPErrorLog is for an http.Server. Any stranger can make one complain of a
// connection, so only its own troubles are more than detail.
func HTTPErrorLog() *log.Logger { return log.New(httpErrors{}, "", 0) }

type httpErrors struct{}

func (httpErrors) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelDebug
	for _, prefix := range []string{"http: panic", "http2: panic", "http: Accept error"} {
		if strings.HasPrefix(text, prefix) {
			level = slog.LevelError
		}
	}
	slog.Log(context.Background(), level, "a connection failed", "error", text)
	return len(line), nil
}
