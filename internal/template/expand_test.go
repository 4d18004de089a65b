package template

import (
	"os/exec"
	"strings"
	"testing"
)

var sampleEnv = map[string]string{"A": "a", "EMPTY": "", "REF": "$A", "BIG": strings.Repeat("x", 100<<10)}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"$A/${A}b:$NONE.":                       "a/ab:.",
		"${NONE:-$A} ${EMPTY:-d} [${EMPTY-d}]":  "a d []",
		"${A:+set} [${EMPTY:+set}] ${EMPTY+on}": "set [] on",
		`$REF \$A $(id) $$ $1 ${ C:\dir`:        `$A $A $(id) $$ $1 ${ C:\dir`,
	} {
		if got, err := expand(text, sampleEnv, false); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
	if got, _ := expand("/$A/$route.tsx", sampleEnv, true); got != "/a/$route.tsx" {
		t.Errorf("a path gives %q", got)
	}
	if _, err := expand("$BIG$BIG", sampleEnv, false); err == nil {
		t.Error("a value may grow without bound")
	}
}

func FuzzExpand(f *testing.F) {
	f.Add(`${NONE:-$BIG} \$ ${A+x}`)
	f.Add(`${REF//\$?/${A%%*}} ${A#\`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := expand(text, sampleEnv, false)
		if err == nil && (len(got) > maxExpanded || !strings.Contains(text, "$") && got != text) {
			t.Errorf("%q gives %.100q", text, got)
		}
	})
}

func TestExpandAgreesWithBash(t *testing.T) {
	env := map[string]string{"V": "3.12.1", "P": "/usr/local/lib", "DOT": ".", "EMPTY": ""}
	for text := range strings.FieldsSeq(`${V%.*} ${V%%.*} ${V#*.} ${V##*.} ${V%x} ${V#?.} ${V%$DOT?} ${V#} ${NONE%.*}
		${V/./_} ${V//./} ${V//1} ${V/1*/$P} ${P//\//-} ${P##*/} ${P%/*}/bin ${V//*/x} ${V#\*}
		${NONE:-${EMPTY:-${V%%.*}}}x ${V:+${P}:}end ${EMPTY:+a}b ${V:?unused} ${EMPTY?}.`) {
		bash := exec.CommandContext(t.Context(), "bash", "-c", `printf %s "`+text+`"`)
		for name, value := range env {
			bash.Env = append(bash.Env, name+"="+value)
		}
		want, bashErr := bash.Output()
		if got, err := expand(text, env, false); got != string(want) || err != nil || bashErr != nil {
			t.Errorf("%s gives %q, %v; bash gives %q, %v", text, got, err, want, bashErr)
		}
	}
}

func TestExpandRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"${EMPTY:?give a version}": "EMPTY: give a version",
		"${BIG//x/yy}":             "more than 128 KiB",
		"${A#$BIG}":                "longer than 1024",
		strings.Repeat("${NONE-", 20) + strings.Repeat("}", 20): "nested",
	} {
		if _, err := expand(text, sampleEnv, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s gives %v, want %q", text, err, want)
		}
	}
}
