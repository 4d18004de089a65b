package test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hutch/test/harness"
	"hutch/test/internet"
)

// manualExample is the block of a page that holds the text in mark. It runs as it
// is printed, between before and after, and the output must match want.
type manualExample struct {
	page, language, mark string
	before, after, want  string
	// standIns are pairs of a text of the block, which needs the internet or a path
	// of the host, and what replaces it.
	standIns []string
	// ownServer is for a block that would disturb other tests. One that runs
	// `hutch serve` has that server anyway.
	ownServer bool
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	serveLine   = regexp.MustCompile(`(?m)^hutch serve (.*\\\n)*.*\n`)
)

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
	dir := t.TempDir()
	s, script := e.server(t, dir, strings.Join([]string{e.before, e.block(t), e.after, ""}, "\n"))
	for _, name := range []string{"node_modules", "spec"} {
		noError(t, os.Symlink(harness.Path(name), filepath.Join(dir, name)))
	}
	t.Cleanup(func() {
		ids, _ := os.ReadFile(filepath.Join(dir, "sandboxes"))
		for id := range strings.FieldsSeq(string(ids)) {
			s.API(t, http.MethodDelete, "/sandboxes/"+id, nil)
		}
	})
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

// server gives the server for a script. If the script starts one itself, the harness
// does that for it, with the same settings, and the rest of the script is left to run.
func (e manualExample) server(t *testing.T, dir, script string) (_ *harness.Server, rest string) {
	at := serveLine.FindStringIndex(script)
	if at == nil && !e.ownServer {
		return harness.Shared(t), script
	}
	options := harness.Options{Args: []string{"--pool-size=0"}, Netns: internet.NewNamespace(t)}
	if at == nil {
		return harness.Start(t, options), script
	}
	note := exec.Command("bash", "-euc", `hutch() { printf '%s\n' "${@:2}"; env | grep ^HUTCH_; }`+"\n"+script[:at[1]])
	note.Dir = dir
	settings, err := note.Output()
	noError(t, err)
	for setting := range strings.FieldsSeq(string(settings)) {
		switch {
		case strings.HasPrefix(setting, "HUTCH_"):
			options.Env = append(options.Env, setting)
		case options.Args[len(options.Args)-1] == "--listen":
			options.Listen = setting
			fallthrough
		default:
			options.Args = append(options.Args, setting)
		}
	}
	return harness.Start(t, options), script[at[1]:]
}

func (e manualExample) block(t *testing.T) string {
	for _, block := range fencedBlock.FindAllStringSubmatch(manualPage(t, e.page), -1) {
		if block[1] == e.language && strings.Contains(block[2], e.mark) {
			return strings.NewReplacer(e.standIns...).Replace(block[2])
		}
	}
	t.Fatalf("%s has no %s block with %q", e.page, e.language, e.mark)
	return ""
}

func TestManualGrowsAVolume(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	id := s.Output(t, "sh", "-ec", `hutch volumes create data >&2; hutch run -v data:/data sh -c 'echo kept >/data/file'; hutch volumes | awk 'NR > 1 { printf $2 }'`)
	s.Stop(t)
	grow := manualExample{page: "docs/volumes.md", language: "sh", mark: "resize2fs", standIns: []string{"ID", id}}
	s.Output(t, "env", "-C", filepath.Join(s.DataDir, "node", "volumes"), "sh", "-c", grow.block(t))
	s.Start(t)
	if got := s.Output(t, "hutch", "run", "-v", "data:/data", "sh", "-c", "cat /data/file; df -BG /data"); !regexp.MustCompile(`(?s)^kept\n.* (49|50)G `).MatchString(got) {
		t.Errorf("the grown volume gives %s", got)
	}
}

func TestManualAccountsForEveryBlock(t *testing.T) {
	marks := map[string][]string{}
	for _, example := range manualExamples {
		marks[example.page] = append(marks[example.page], example.mark)
	}
	for _, left := range blocksLeftOut {
		marks[left.page] = append(marks[left.page], left.mark)
	}
	for _, page := range manualPages(t) {
		for _, block := range fencedBlock.FindAllStringSubmatch(manualPage(t, page), -1) {
			// A mark stands for one block, so that a new one cannot hide behind it.
			if i := slices.IndexFunc(marks[page], func(mark string) bool { return strings.Contains(block[2], mark) }); i >= 0 {
				marks[page] = slices.Delete(marks[page], i, i+1)
			} else if block[1] != "json" {
				t.Errorf("manualExamples must run this block of %s, or blocksLeftOut say why not:\n%s", page, block[2])
			}
		}
	}
	for page, unused := range marks {
		if len(unused) > 0 {
			t.Errorf("%s has no block for %q", page, unused)
		}
	}
}
