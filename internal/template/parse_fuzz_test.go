package template

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hutch/internal/sandbox"
)

func FuzzTags(f *testing.F) {
	for _, seed := range []string{"v1,V1,name:v2", "", "a:", "team/name:a b", ":a", strings.Repeat("a", 129)} {
		f.Add(seed)
	}
	plain := regexp.MustCompile(`^[a-z0-9._-]{1,128}$`)
	f.Fuzz(func(t *testing.T, list string) {
		tags, err := parseTags(strings.Split(list, ","))
		if err != nil {
			if !errors.Is(err, sandbox.ErrInvalid) {
				t.Errorf("%q was refused with %v", list, err)
			}
			return
		}
		for i, tag := range tags {
			if !plain.MatchString(tag) || slices.Contains(tags[:i], tag) {
				t.Errorf("%q gave %q", list, tags)
			}
		}
		if again, err := parseTags(tags); err != nil || !slices.Equal(again, tags) {
			t.Errorf("%q gave %q, and those %q, %v", list, tags, again, err)
		}
	})
}

// Whatever an image's ENV holds, the result can be handed to a process, and the last setting wins.
func FuzzEnv(f *testing.F) {
	f.Add("A=1\n=2\nB\nC=\x00\nA==3\r", "value")
	f.Fuzz(func(t *testing.T, lines, last string) {
		env := parseEnv(append(strings.Split(lines, "\n"), "A="+last))
		var pairs []string
		for name, value := range env {
			if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
				t.Errorf("no process can have %q=%q", name, value)
			}
			pairs = append(pairs, name+"="+value)
		}
		if !maps.Equal(parseEnv(pairs), env) || env["A"] != last && !strings.Contains(last, "\x00") {
			t.Errorf("%q and A=%q gave %q", lines, last, env)
		}
	})
}
