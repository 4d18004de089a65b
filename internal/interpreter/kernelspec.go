package interpreter

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A kernelSpec is Jupyter's kernel.json, by which a template adds a language.
type kernelSpec struct {
	Argv          []string          `json:"argv"`
	Language      string            `json:"language"`
	Env           map[string]string `json:"env"`
	InterruptMode string            `json:"interrupt_mode"`

	dir string
}

func parseKernelSpec(data []byte) (kernelSpec, error) {
	var spec kernelSpec
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &spec); err != nil {
		return spec, err
	}
	if len(spec.Argv) == 0 {
		return spec, errors.New("it has no argv")
	}
	return spec, nil
}

// kernelSpecDirs are Jupyter's data directories, in its order. Kernels run as
// root, but a template's steps install them as the default account.
func kernelSpecDirs(claim *claim, home string) []string {
	const own = ".local/share/jupyter"
	env := claim.variables()
	return append(filepath.SplitList(env["JUPYTER_PATH"]),
		filepath.Join("/", env["HOME"], own), filepath.Join(home, own), "/usr/local/share/jupyter", "/usr/share/jupyter")
}

// findInstalled finds a kernel by its language or its own name. The name is only
// ever compared: it comes from a caller with no token, and is no part of a path.
func findInstalled(name string, dataDirs []string) (*language, error) {
	known := slices.Collect(maps.Keys(builtinLanguages))
	for _, dataDir := range dataDirs {
		entries, _ := os.ReadDir(filepath.Join(dataDir, "kernels"))
		for _, entry := range entries {
			path := filepath.Join(dataDir, "kernels", entry.Name(), "kernel.json")
			data, readErr := os.ReadFile(path) //nolint:gosec // It was found by listing.
			spec, err := parseKernelSpec(data)
			named := strings.EqualFold(entry.Name(), name)
			switch {
			case err != nil && named && readErr == nil:
				return nil, refuse(http.StatusInternalServerError, "%s is not a kernel spec: %v", path, err)
			case err != nil:
			case named || strings.EqualFold(spec.Language, name):
				spec.dir = filepath.Dir(path)
				return spec.language(name), nil
			default:
				known = append(known, strings.ToLower(spec.Language))
			}
		}
	}
	slices.Sort(known)
	return nil, refuse(http.StatusBadRequest, "no kernel for the language %q is installed; this sandbox has %s",
		name, strings.Join(slices.Compact(known), ", "))
}

func (spec kernelSpec) language(name string) *language {
	isR := strings.EqualFold(spec.Language, "r")
	start := func(k *kernel, cwd string) (link, error) {
		k.echoes = true
		jupyter, err := startJupyter(k, cwd, spec, "tcp")
		if isR {
			return rLink{jupyter}, err
		}
		return jupyter, err
	}
	return &language{name, start, func(job cell) error {
		if len(job.Env) > 0 && !isR {
			return refuse(http.StatusNotImplemented, "env_vars cannot be set for one cell in %s: set them when creating the sandbox", name)
		}
		return nil
	}}
}

func (spec kernelSpec) command(connectionFile string, claim *claim) (argv, env []string) {
	variables := claim.variables()
	env = slices.Clone(claim.Env)
	for name, value := range spec.Env {
		env = append(env, name+"="+os.Expand(value, func(name string) string { return variables[name] }))
	}
	placeholders := strings.NewReplacer("{connection_file}", connectionFile, "{resource_dir}", spec.dir)
	for _, argument := range spec.Argv {
		argv = append(argv, placeholders.Replace(argument))
	}
	argv[0] = claim.lookPath(argv[0])
	return argv, env
}

// lookPath searches the sandbox's PATH, which is not this process's.
func (c *claim) lookPath(program string) string {
	if !strings.Contains(program, "/") {
		for _, dir := range filepath.SplitList(c.variables()["PATH"]) {
			if path, err := exec.LookPath(filepath.Join("/", dir, program)); err == nil {
				return path
			}
		}
	}
	return program
}
