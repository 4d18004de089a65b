package template

import (
	_ "embed"
	"strings"
)

//go:embed recipes/interpreter.sh
var interpreterScript string

// The agent runs the interpreter's server, which answers this once Python is up
// with its libraries loaded.
const warmInterpreter = "curl --silent --show-error --fail-with-body --noproxy '*' http://127.0.0.1:49999/health"

var codeInterpreter = builtin{
	name: "code-interpreter-v1",
	packages: strings.Fields(`
		python3-ipykernel python3-numpy python3-pandas python3-matplotlib python3-scipy python3-sklearn
		python3-pil python3-requests python3-openpyxl python3-seaborn python3-sympy python3-jinja2 python3-tabulate
		libopenblas0-pthread node-acorn esbuild`),
	script: interpreterScript,
	start:  warmInterpreter,
	ready:  warmInterpreter,
}
