package store

import (
	"encoding/base64"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzTokenHoldsOnlyText(f *testing.F) {
	for _, seed := range []string{"1 a", "1 a\x00", "1 \xff", "x a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, key, err := parseToken(base64.RawURLEncoding.EncodeToString(text))
		if err == nil && (key == "" || !utf8.ValidString(key) || strings.ContainsRune(key, 0)) {
			t.Errorf("%q gave the key %q", text, key)
		}
	})
}
