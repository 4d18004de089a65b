package template

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hutch/internal/gen/nodev1"
)

func TestBadStepsAreNamed(t *testing.T) {
	for want, step := range map[string]Step{
		"not a type of step":   {Type: "EXPOSE", Args: []string{"80"}},
		"cannot take 3":        {Type: "ENV", Args: []string{"A", "b", "C"}},
		"cannot be the name":   {Type: "ENV", Args: []string{"A=", "b"}},
		"NUL":                  {Type: "RUN", Args: []string{"a\x00"}},
		"not the hash of an u": {Type: "COPY", Args: []string{"a", "b"}, FilesHash: "../x"},
	} {
		plan := Plan{Steps: []Step{{Type: "run", Args: []string{"true"}}, step}}
		if err := plan.normalize(); err == nil || !strings.HasPrefix(err.Error(), "step 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOutputGivesTheSameLinesHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.SliceOf(rapid.SampledFrom([]string{"a", "\xc3", "\xa9", "\n", "b\r\nc", "\r", strings.Repeat("x", 3000)})).Draw(t, "chunks")
		read := func(chunks ...string) (all []string) {
			out := &output{emit: func(lines []string) { all = append(all, lines...) }}
			for _, chunk := range chunks {
				_, _ = out.Write([]byte(chunk))
			}
			if tail := out.end(); tail != strings.Join(all[max(0, len(all)-tailLines):], "\n") {
				t.Fatalf("the tail is %q", tail)
			}
			return all
		}
		if !slices.Equal(read(chunks...), read(strings.Join(chunks, ""))) {
			t.Fatal("the lines differ")
		}
	})
}

func TestE2BImagesMeanBuiltins(t *testing.T) {
	for reference, want := range map[string]string{
		"e2bdev/base": Base, "docker.io/e2bdev/code-interpreter:latest\r": "code-interpreter-v1", "e2bdev/desktop": "", "example.com/e2bdev/base": "",
	} {
		plan := Plan{Image: &nodev1.RegistryImage{Reference: reference}}
		if err := plan.normalize(); err != nil || plan.builtin != want || (plan.Image == nil) != (want != "") {
			t.Errorf("%q gives %+v, %v", reference, plan, err)
		}
	}
}
