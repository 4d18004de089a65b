package console

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzTextIsHarmless(f *testing.F) {
	for _, text := range []string{"plain \"é\" 漢 \\ \ufffd", "\x1b[2J\r\n\t\x7f", "\u009b\u202e\u2028\U000e0041", "\x9b\xff"} {
		f.Add(text)
	}
	harmless := func(text string) bool {
		return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
	}
	f.Fuzz(func(t *testing.T, text string) {
		if shown := Printable(text); !harmless(shown) || harmless(text) && shown != text {
			t.Errorf("Printable gave %q", shown)
		}
		if shown := Prose(text); !harmless(strings.NewReplacer("\n", "", "\t", "").Replace(shown)) {
			t.Errorf("Prose gave %q", shown)
		}
		var encoded strings.Builder
		var back string
		if JSON(&encoded, text, "") != nil || json.Unmarshal([]byte(encoded.String()), &back) != nil ||
			back != string([]rune(text)) || !harmless(strings.TrimSuffix(encoded.String(), "\n")) {
			t.Errorf("JSON gave %q", encoded.String())
		}
	})
}
