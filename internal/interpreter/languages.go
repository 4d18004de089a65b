package interpreter

import (
	"cmp"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	languagePython     = "python"
	languageJavaScript = "javascript"
	languageTypeScript = "typescript"
	languageBash       = "bash"

	preloadPython = `__import__("hutch_preload").run()`
)

//go:embed kernels/python/*.py kernels/node/*.cjs kernels/bash/*.bash
var kernelFiles embed.FS

// A language says how to start a kernel and what it can be asked.
type language struct {
	name string
	// start spawns the kernel, which then ends the cell named by greeting.
	start func(k *kernel, cwd string) (link, error)
	// check refuses a cell that the kernel could not run as it was meant.
	check func(cell) error
}

var builtinLanguages = map[string]*language{
	languagePython:     {languagePython, startPython, anyCell},
	languageJavaScript: {languageJavaScript, startNode(languageJavaScript), anyCell},
	languageTypeScript: {languageTypeScript, startNode(languageTypeScript), anyCell},
	languageBash:       {languageBash, startBash, checkBashCell},
}

func anyCell(cell) error { return nil }

func canonicalLanguage(name string) string {
	aliases := map[string]string{"": languagePython, "js": languageJavaScript, "ts": languageTypeScript}
	name = strings.ToLower(strings.TrimSpace(name))
	return cmp.Or(aliases[name], name)
}

func findLanguage(name string, claim *claim, home string) (*language, error) {
	if builtin, ok := builtinLanguages[name]; ok {
		return builtin, nil
	}
	return findInstalled(name, kernelSpecDirs(claim, home))
}

// unpack writes one of the embedded kernels into the kernel's own directory.
func (k *kernel) unpack(name string) error {
	files, err := fs.Sub(kernelFiles, "kernels/"+name)
	if err != nil {
		return err
	}
	return os.CopyFS(k.dir, files)
}

func startPython(k *kernel, cwd string) (link, error) {
	if err := k.unpack(languagePython); err != nil {
		return nil, err
	}
	spec := kernelSpec{Argv: []string{"/usr/bin/python3", filepath.Join(k.dir, "hutch_kernel.py"), "-f", "{connection_file}"}}
	return startJupyter(k, cwd, spec, "ipc")
}
