package template

import (
	"regexp"
	"slices"
	"strings"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

const maxSteps = 1000

// The names of the stages before the first step and after the last.
const (
	baseStep     = "base"
	finalizeStep = "finalize"
)

// Plan says how to make a build.
type Plan struct {
	// At most one of these is set. With none, the build begins from Base.
	Image    *nodev1.RegistryImage
	Template string
	// Archive is the hash of an upload.
	Archive string
	// builtin stands in for an Image that is one of E2B's own.
	builtin string

	Steps        []Step
	Start, Ready string
	// Force ignores the cache.
	Force bool
}

// Step is one instruction of a plan.
type Step struct {
	Type string
	Args []string
	// FilesHash names the upload of a COPY.
	FilesHash string
	// Force ignores the cache from here on.
	Force bool `json:"-"`
}

// stepArgs are the least and most arguments of each type of step.
var stepArgs = map[string][2]int{"RUN": {1, 2}, "COPY": {2, 4}, "ENV": {2, 2000}, "WORKDIR": {1, 1}, "USER": {1, 1}}

// e2bImage matches the images behind E2B's own templates, the SDKs' default among them.
var e2bImage = regexp.MustCompile(`^(?:(?:index\.)?docker\.io/)?e2bdev/([a-z-]+)(?::latest)?$`)

var builtinForImage = map[string]string{"base": Base, "code-interpreter": "code-interpreter-v1"}

func (s Step) arg(i int) string {
	if i < len(s.Args) {
		return s.Args[i]
	}
	return ""
}

// unixLines undoes what a Dockerfile saved on Windows leaves in an argument.
func unixLines(text string) string {
	return strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\r")
}

// normalize puts a plan in its one form, or says what is wrong with it.
func (p *Plan) normalize() error {
	sources := []string{p.Image.GetReference(), p.Template, p.Archive}
	if len(slices.DeleteFunc(sources, func(s string) bool { return s == "" })) > 1 {
		return invalid("a build begins from one image, template or archive, not from several")
	}
	if p.Image != nil {
		p.Image.Reference = strings.TrimSpace(p.Image.Reference)
		if m := e2bImage.FindStringSubmatch(p.Image.Reference); m != nil {
			p.builtin = builtinForImage[m[1]]
		}
		if p.Image.Reference == "" || p.builtin != "" {
			p.Image = nil
		}
	}
	if p.Archive != "" {
		if err := checkHash(p.Archive); err != nil {
			return err
		}
	}
	if len(p.Steps) > maxSteps {
		return invalid("a build has at most %d steps", maxSteps)
	}
	p.Start, p.Ready = unixLines(p.Start), unixLines(p.Ready)
	for i := range p.Steps {
		if err := p.Steps[i].normalize(); err != nil {
			return invalid("step %d: %v", i+1, err)
		}
	}
	return nil
}

func (s *Step) normalize() error {
	s.Type = strings.ToUpper(s.Type)
	bounds, ok := stepArgs[s.Type]
	if !ok {
		return invalid("%.50q is not a type of step: use RUN, COPY, ENV, WORKDIR or USER", s.Type)
	}
	if n := len(s.Args); n < bounds[0] || n > bounds[1] || s.Type == "ENV" && n%2 != 0 {
		return invalid("%s cannot take %d arguments", s.Type, n)
	}
	for i, arg := range s.Args {
		if strings.ContainsRune(arg, 0) {
			return invalid("an argument holds a NUL character")
		}
		if s.Type != "ENV" {
			s.Args[i] = unixLines(arg)
		} else if i%2 == 0 {
			if err := (&sandbox.Settings{Env: map[string]string{arg: ""}}).Validate(); err != nil {
				return err
			}
		}
	}
	if s.Type == "COPY" {
		return checkHash(s.FilesHash)
	}
	return nil
}
