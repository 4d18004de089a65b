package monitor

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func TestSecretsAreRedactedInEveryPartOfALine(t *testing.T) {
	for text, want := range map[string]string{
		"no key e2b_0123456789abcdef0123 here":        "no key e2b_REDACTED here",
		"whsec_c2VjcmV0c2VjcmV0c2VjcmV0+/==":          "whsec_REDACTED",
		"dial postgres://hutch:p@ss@db/hutch: failed": "dial postgres://REDACTED@db/hutch: failed",
		"get https://bucket/key?X-Sig=abc&b=c failed": "get https://bucket/key?REDACTED failed",
		"is https://host/image@sha256:ab there? no":   "is https://host/image@sha256:ab there? no",
	} {
		for _, asJSON := range []bool{false, true} {
			var line strings.Builder
			NewLogger(&line, slog.LevelInfo, asJSON).With("kept", text).Info(text, "error", errors.New(text))
			if strings.Count(line.String(), want) != 3 {
				t.Errorf("want %q three times in %s", want, &line)
			}
		}
	}
}
