package monitor

import (
	"strings"
	"testing"
)

func FuzzRedact(f *testing.F) {
	f.Add(`Get "http://a?b=`, `": e2b_`)
	f.Add("e2b_", "@?=")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "0123456789abcdef0123456789abcdef"
		if strings.Contains(before+after, secret[:8]) {
			return
		}
		for _, holder := range []string{"e2b_" + secret, "whsec_" + secret, "postgres://u:" + secret + "@db", "/files?signature=" + secret} {
			if line := redact(before + " " + holder + " " + after); strings.Contains(line, secret) {
				t.Errorf("%s stays in %q", holder, line)
			}
		}
	})
}
