package test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hutch/test/harness"
)

// manualExample is the block of a page that holds the text in mark. It runs as it
// is printed, between before and after, and the output must match want.
type manualExample struct {
	page, language, mark string
	before, after, want  string
}

const withSandbox = "const sandbox = await Sandbox.create()\n"

var manualExamples = []manualExample{
	{page: "README.md", language: "js", mark: "hello.py",
		after: `console.log((await sandbox.getInfo()).state)`, want: `^hello\n\npaused\n$`},
	{page: "docs/commands.md", language: "js", mark: "ls -l",
		before: withSandbox + `await sh(sandbox, 'sudo mkdir -p /root/src/lib')
			await sandbox.files.write('package.json', '{"scripts": {"dev": "echo serving"}}')`,
		after: `await server.wait(); assert(await shell.kill()); console.log(stdout)`, want: `(?s)serving.* lib\n`},
	{page: "docs/files.md", language: "js", mark: "watchDir", before: withSandbox,
		after: `await watch.stop(); assert(bytes.length > 0); console.log(await sh(sandbox, 'cat src/main.py a b'))`,
		want:  `print\(1\)12`},
	{page: "docs/lifecycle.md", language: "js", mark: "http.server",
		after: `console.log(await eventually(() => sh(again, 'curl -sfI localhost:8000')))`, want: `200 OK`},
	{page: "docs/ports.md", language: "js", mark: "getHost",
		before: withSandbox + `await sh(sandbox, 'mkdir -p node_modules/.bin && ln -s /bin/true node_modules/.bin/vite')`,
		want:   `^http://5173-\w+\.localhost:\d+\n$`},
	{page: "docs/networking.md", language: "js", mark: "updateNetwork",
		after: `console.log((await sandbox.getInfo()).allowInternetAccess)`, want: `^false\n$`},
	{page: "docs/networking.md", language: "js", mark: "JWT-SVID",
		after: `const id = (await import('node:fs')).readFileSync('sandboxes', 'utf8').trim()
			console.log(JSON.stringify((await Sandbox.getInfo(id)).network.rules))`,
		want: `Bearer \$\{e2b\.identity\.tokens\.cloud\}`},
	{page: "docs/volumes.md", language: "js", mark: "Volume.create",
		after: `console.log((await Volume.list()).some(({ name }) => name === 'results'))`, want: `^false\n$`},
	{page: "docs/interpreter.md", language: "python", mark: "run_code",
		// Making the template may outlast the example's own request.
		before: "from e2b_code_interpreter import Sandbox\nSandbox.create(request_timeout=600).kill()",
		want:   `^\[\(0(\.0)?, 1(\.0)?\), .*\] \d{4,}\n$`},
	{page: "docs/cli.md", language: "sh", mark: "hutch cp",
		before: `mkdir project; printf 'test:\n\t@echo passed\n' >project/Makefile`, want: `(?s)^42\npassed\n`},
	{page: "docs/install.md", language: "sh", mark: "uname", want: `^Linux `},
	{page: "docs/migrating.md", language: "sh", mark: "e2b sandbox list", after: `echo "$E2B_API_KEY"`, want: `e2b_[0-9a-f]+\n$`},
	{page: "docs/native-api.md", language: "sh", mark: "grpcurl", want: `cm9vdAo=`},
	{page: "docs/native-api.md", language: "sh", mark: "data.csv",
		before: `echo a,b >data.csv`, want: `(?s)/home/user/data\.csv.*a,b\n.*"size"`},
}

// examplesNeedingInternet are marks of the blocks that cannot run in the harness.
var examplesNeedingInternet = []string{".pipInstall(", "curl https://api.example.com", "proxy.example.com"}

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func TestManualExamples(t *testing.T) {
	t.Parallel()
	for _, example := range manualExamples {
		t.Run(filepath.Base(example.page), func(t *testing.T) {
			t.Parallel()
			if output := example.run(t); !regexp.MustCompile(example.want).MatchString(output) {
				t.Errorf("the example with %q printed %q, want %s", example.mark, output, example.want)
			}
		})
	}
}

func (e manualExample) run(t *testing.T) string {
	s, dir := harness.Shared(t), t.TempDir()
	for _, name := range []string{"node_modules", "spec"} {
		noError(t, os.Symlink(harness.Path(name), filepath.Join(dir, name)))
	}
	t.Cleanup(func() {
		ids, _ := os.ReadFile(filepath.Join(dir, "sandboxes"))
		for id := range strings.FieldsSeq(string(ids)) {
			s.API(t, http.MethodDelete, "/sandboxes/"+id, nil)
		}
	})
	script := strings.Join([]string{e.before, e.block(t), e.after, ""}, "\n")
	var command []string
	switch e.language {
	case "js":
		// Some examples leave a stream open.
		command = []string{"node", "--import", harness.Path("test", "js", "manual.js"), "--input-type=module", "-e", script + "process.exit()"}
	case "python":
		command = []string{"python", "-c", script}
	case "sh":
		// The tests are root already, and sudo would drop the variable that names their server.
		command = []string{"bash", "-euo", "pipefail", "-c", `sudo() { "$@"; }` + "\n" + script}
		if strings.Contains(script, "$TOKEN") {
			box := s.Create(t, nil)
			command = append([]string{"ID=" + box.ID, "TOKEN=" + box.Token}, command...)
		}
	}
	return s.Output(t, "env", append([]string{"-C", dir}, command...)...)
}

func (e manualExample) block(t *testing.T) string {
	for _, block := range fencedBlock.FindAllStringSubmatch(manualPage(t, e.page), -1) {
		if block[1] == e.language && strings.Contains(block[2], e.mark) {
			return block[2]
		}
	}
	t.Fatalf("%s has no %s block with %q", e.page, e.language, e.mark)
	return ""
}

func TestManualHasNoUntestedProgram(t *testing.T) {
	for _, page := range manualPages(t) {
		marks := slices.Clone(examplesNeedingInternet)
		for _, example := range manualExamples {
			if example.page == page {
				marks = append(marks, example.mark)
			}
		}
		for _, block := range fencedBlock.FindAllStringSubmatch(manualPage(t, page), -1) {
			known := slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(block[2], mark) })
			if !known && (block[1] == "js" || block[1] == "python") {
				t.Errorf("manualExamples lacks this block of %s:\n%s", page, block[2])
			}
		}
	}
}
