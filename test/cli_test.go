package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"hutch/internal/gen/sandboxesapi"
	"hutch/test/harness"
)

// A cli runs scripts as a user of the command line would, in a directory of its own.
type cli struct {
	*testing.T
	server *harness.Server
	dir    string
	// id is a sandbox, which scripts know as $id.
	id string
}

func newCLI(t *testing.T) cli {
	t.Parallel()
	return cliOn(t, harness.Shared(t))
}

func cliOn(t *testing.T, server *harness.Server) cli {
	return cli{T: t, server: server, dir: t.TempDir(), id: server.Create(t, nil).ID}
}

func (c cli) command(script string) *exec.Cmd {
	cmd := c.server.Command(c, "bash", "-c", "set -eo pipefail; umask 022; "+script)
	cmd.Dir, cmd.Env = c.dir, append(cmd.Env, "id="+c.id, "test="+c.Name())
	return cmd
}

// try gives what a script printed and its status.
func (c cli) try(script string) (stdout, stderr string, status int) {
	var out, errs bytes.Buffer
	cmd := c.command(script)
	cmd.Stdout, cmd.Stderr = &out, &errs
	_ = cmd.Run()
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// run gives the output of a script that must succeed.
func (c cli) run(script string) string {
	c.Helper()
	stdout, stderr, status := c.try(script)
	if status != 0 {
		c.Fatalf("%s\nstatus %d\n%.2000s%.2000s", script, status, stdout, stderr)
	}
	return strings.TrimSuffix(stdout, "\n")
}

func (c cli) prints(script, want string) {
	c.Helper()
	if got := c.run(script); got != want {
		c.Errorf("%s\nprinted %.2000q, want %q", script, got, want)
	}
}

func (c cli) fails(script string, wantStatus int, words string) {
	c.Helper()
	if _, stderr, status := c.try(script); status != wantStatus || !strings.Contains(stderr, words) {
		c.Errorf("%s\nended with %d and %.2000q, want %d and %q", script, status, stderr, wantStatus, words)
	}
}

// A background is a script that is still running.
type background struct {
	*exec.Cmd
	t  *testing.T
	mu sync.Mutex
	// said has both of its outputs.
	said []byte
}

func (b *background) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.said = append(b.said, p...)
	return len(p), nil
}

func (b *background) text() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.said)
}

func (c cli) start(script string) (*background, io.WriteCloser) {
	b := &background{Cmd: c.command("exec " + script), t: c.T}
	b.Stdout, b.Stderr = b, b
	stdin, err := b.StdinPipe()
	if err == nil {
		err = b.Start()
	}
	if err != nil {
		c.Fatal(err)
	}
	return b, stdin
}

func (b *background) await(words string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		if said := b.text(); !strings.Contains(said, words) {
			return fmt.Errorf("no %q in %q", words, said)
		}
		return nil
	})
}

func (b *background) ends(want int) {
	b.t.Helper()
	if _ = b.Wait(); b.ProcessState.ExitCode() != want {
		b.t.Fatalf("%s, want status %d: %q", b.ProcessState, want, b.text())
	}
}

func TestCLIFindsItsServer(t *testing.T) {
	c := newCLI(t)
	c.prints(`unset ${!E2B_@}; hutch exec $id echo local`, "local")
	c.prints(`HUTCH_DATA_DIR=$PWD/none hutch exec $id echo named`, "named")
	c.fails(`unset E2B_API_KEY; hutch ls`, 1, "E2B_API_KEY is not set")
	c.fails(`E2B_API_KEY=wrong hutch ls`, 1, "key")
	c.fails(`E2B_API_URL=127.0.0.1:1 hutch ls`, 1, "must be a URL")
	c.fails(`E2B_API_URL=http://127.0.0.1:1 hutch run true`, 125, "127.0.0.1:1 did not answer")
	c.fails(`unset E2B_API_URL E2B_DOMAIN; hutch --data-dir none ls`, 1, "hutch env")
	for command := range strings.FieldsSeq("run shell exec cp ls logs forward pause resume fork snapshot kill templates volumes") {
		if help := c.run("hutch " + command + " --help"); !strings.Contains(help, "Example") {
			t.Errorf("no example in:\n%s", help)
		}
	}
}

func TestCLILists(t *testing.T) {
	c := newCLI(t)
	const hostile = "\x1b]0;x\a\u009b2J\u202e\tz\n%41&="
	box := c.server.Create(t, harness.Object{"metadata": harness.Object{"test": t.Name(), "note": hostile}})
	table := c.run(`hutch ls -l test=$test`)
	if lines := strings.Split(table, "\n"); len(lines) != 2 || !strings.HasPrefix(lines[0], "ID ") || !strings.HasPrefix(lines[1], box.ID) ||
		!strings.Contains(table, `note=\x1b]0;x\a\u009b2J\u202e\tz\n%41&=`) {
		t.Errorf("the table is %q", table)
	}
	var listed []sandboxesapi.Sandbox
	encoded := c.run(`hutch ls --json -l test=$test`)
	if err := json.Unmarshal([]byte(encoded), &listed); err != nil || len(listed) != 1 || listed[0].Metadata["note"] != hostile ||
		strings.ContainsAny(encoded, "\x1b\u009b\u202e") {
		t.Errorf("the JSON is %q: %v", encoded, err)
	}
	c.prints(`hutch ls -q --template base -l 'note=`+hostile+`'`, box.ID)
	c.prints(`hutch ls --json --state paused -l test=$test`, "[]")
	c.fails(`hutch ls --state asleep`, 1, "running or paused")
}

func TestCLILife(t *testing.T) {
	c := newCLI(t)
	c.id = c.run(`hutch run -d -l test=$test -e WHO=me -- sh -c 'echo up; echo $WHO >/dev/shm/who; exec sleep 600'`)
	main, _ := c.start(`hutch logs -f $id main`)
	main.await("up\n")
	c.prints(`hutch logs $id main`, "up")
	log, _ := c.start(`hutch logs -f $id`)

	c.prints(`hutch pause ${id:0:12}`, c.id[:12])
	main.ends(1)
	main.await("is paused")
	c.prints(`hutch ls -q --state paused -l test=$test`, c.id)
	c.fails(`hutch exec $id true`, 125, "hutch resume")
	c.fails(`hutch pause $id`, 1, "paused")
	c.fails(`hutch resume --timeout 0s $id`, 80, "more than zero")
	c.prints(`hutch resume $id >/dev/null; hutch exec $id cat /dev/shm/who`, "me")
	c.prints(`for copy in $(hutch fork -n 2 $id); do hutch exec $copy pgrep -c sleep; done`, "1\n1")

	snapshot := c.run(`hutch snapshot $id cli-saved`)
	c.prints(`hutch snapshot ls -q | grep cli-saved`, snapshot)
	c.prints(`hutch run -T cli-saved cat /dev/shm/who`, "me")
	c.prints(`hutch snapshot rm `+snapshot, snapshot)
	c.fails(`hutch run -T cli-saved true`, 125, "cli-saved")

	whole := c.run(`hutch logs $id`)
	log.await(whole)
	c.prints(`hutch logs -n 1 $id`, whole[strings.LastIndex(whole, "\n")+1:])
	c.prints(`hutch logs --json --since 1h $id | grep -c '^{.*"message"'`, fmt.Sprint(strings.Count(whole, "\n")+1))

	c.fails(`hutch kill '' nosuch $(hutch ls -q -l test=$test)`, 1, "no such sandbox: nosuch")
	c.prints(`hutch ls -q -l test=$test`, "")
	c.server.API(t, http.MethodGet, "/sandboxes/"+c.id, nil).Want(http.StatusNotFound)
	log.ends(0)
}

func TestCLITemplatesAndVolumes(t *testing.T) {
	c := newCLI(t)
	c.prints(`hutch volumes create cli-data; hutch volumes -q | grep cli-data`, "cli-data\ncli-data")
	template := c.run(`hutch templates build cli-built --memory-mib 256 --run 'echo a,b >~/made'`)
	c.prints(`hutch templates | awk '$2 == "cli-built" { print $1, $3, $5 }'`, template+" ready 256")
	c.prints(`hutch templates tag cli-built stable; hutch templates tag -q cli-built | sort`, "default\nstable")
	c.prints(`hutch run -T cli-built:stable -v cli-data:/data cp made /data; hutch run -v cli-data:/data cat /data/made`, "a,b")
	c.fails(`hutch templates build cli-built --run 'printf "\u202e\x08"; false'`, 1, `\b`)
	c.prints(`hutch templates rm cli-built; hutch volumes rm cli-data`, "cli-built\ncli-data")
	c.fails(`hutch volumes rm cli-data`, 1, "no such volume")
	c.fails(`hutch run -v cli-data true`, 125, "NAME:PATH")
}

func TestCLIMeetsCommonGuesses(t *testing.T) {
	c := newCLI(t)
	c.run(`[[ $(hutch) == "$(hutch --help)" && $(hutch help templates build) == "$(hutch templates build --help)" ]]`)
	c.prints(`hutch run --rm echo ran`, "ran")
	c.fails(`hutch run --rm -d`, 80, "--rm")
	c.prints(`hutch ps -aq | grep -c $id`, "1")
	c.fails(`hutch templates import guess .`, 1, "tar -c")
	c.fails(`hutch backup missing/file`, 1, "cannot write missing/file")
	c.fails(`hutch cp $id:/etc/passwd /proc/copy`, 1, "cannot write in /proc")
}
