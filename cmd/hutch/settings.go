package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

const (
	defaultSettingsPath = "/etc/hutch/hutch.yaml"
	maxSettingsBytes    = 1 << 20
	variablePrefix      = "HUTCH_"
)

// BeforeResolve has kong fill in, from the settings file, what neither a flag
// nor a variable gave.
func (*commands) BeforeResolve(parsed *kong.Context) error {
	if err := checkVariables(parsed.Model, os.Environ()); err != nil {
		return err
	}
	// These are the flags of serve, and those that every command has.
	settings, path := map[string]*kong.Flag{}, ""
	serve := parsed.Model.Children[slices.IndexFunc(parsed.Model.Children, func(n *kong.Node) bool { return n.Name == "serve" })]
	for _, flag := range slices.Concat(serve.AllFlags(false)...) {
		if flag.Name == "config" {
			path, _ = parsed.FlagValue(flag).(string)
		} else if len(flag.Envs) > 0 {
			settings[flag.Name] = flag
		}
	}
	values, err := readSettings(path, settings)
	if err != nil {
		return err
	}
	parsed.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		value, inFile := values[flag.Name]
		if !inFile || len(flag.Envs) == 0 {
			return nil, nil
		}
		if _, inVariable := os.LookupEnv(flag.Envs[0]); inVariable {
			return nil, nil
		}
		return value, nil
	}))
	return nil
}

// serviceLink matches what Kubernetes sets in every pod for a service named hutch.
var serviceLink = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT(_\d+_.*)?$`)

func checkVariables(app *kong.Application, environment []string) error {
	var known []string
	_ = kong.Visit(app, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok {
			known = append(known, flag.Envs...)
		}
		return next(nil)
	})
	inPod := os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	for _, variable := range environment {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, variablePrefix) && !slices.Contains(known, name) && (!inPod || !serviceLink.MatchString(name)) {
			return fmt.Errorf("the variable %s is not a setting%s", name, suggest(name, known))
		}
	}
	return nil
}

// readSettings gives each value of the file as it would follow its flag.
func readSettings(path string, settings map[string]*kong.Flag) (map[string]string, error) {
	file, err := os.Open(cmp.Or(path, defaultSettingsPath))
	// The file may hold passwords, and only root's commands have a use for it.
	if path == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSettingsBytes+1))
	if err != nil {
		return nil, err
	}
	values, err := parseSettings(text, settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return values, nil
}

func parseSettings(text []byte, settings map[string]*kong.Flag) (map[string]string, error) {
	if len(text) > maxSettingsBytes {
		return nil, errors.New("a settings file cannot be larger than 1 MiB")
	}
	values := map[string]string{}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		top := document.Content[0]
		if top.Kind != yaml.MappingNode && (top.Kind != yaml.ScalarNode || top.Value != "") {
			return nil, fmt.Errorf("line %d: write each setting as `name: value`", top.Line)
		}
		for pair := range slices.Chunk(top.Content, 2) {
			name, line := pair[0].Value, pair[0].Line
			flag, known := settings[name]
			if !known {
				asFlag := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, variablePrefix), "_", "-"))
				return nil, fmt.Errorf("line %d: %q is not a setting%s", line, name, suggest(asFlag, slices.Sorted(maps.Keys(settings))))
			}
			if _, repeated := values[name]; repeated {
				return nil, fmt.Errorf("line %d: %s is set twice", line, name)
			}
			value, err := settingText(pair[1], flag)
			if err != nil {
				return nil, fmt.Errorf("line %d: %s: %w", line, name, err)
			}
			values[name] = value
		}
	}
}

// settingText takes a value as it is written, and leaves its type to the flag.
func settingText(value *yaml.Node, flag *kong.Flag) (string, error) {
	text := value.Value
	switch {
	case value.Tag == "!!null":
		return "", errors.New("it has no value")
	case value.Kind == yaml.SequenceNode && flag.IsSlice():
		var items []string
		if err := value.Decode(&items); err != nil {
			return "", err
		}
		text = kong.JoinEscaped(items, flag.Tag.Sep)
	case value.Kind != yaml.ScalarNode:
		return "", errors.New("it takes one value; put that in quotes if it has brackets")
	}
	trial := &kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(text, kong.FlagValueToken)}
	return text, flag.Mapper.Decode(trial, reflect.New(flag.Target.Type()).Elem())
}

func suggest(name string, known []string) string {
	const maxEdits = 3
	distance := func(other string) int { return levenshtein.ComputeDistance(name, other) }
	if best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }); distance(best) <= maxEdits {
		return ": did you mean " + best + "?"
	}
	return ": `hutch serve --help` lists them"
}
