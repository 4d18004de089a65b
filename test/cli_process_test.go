package test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"hutch/test/harness"
)

func TestCLIExec(t *testing.T) {
	c := newCLI(t)
	if stdout, stderr, status := c.try(`hutch exec $id sh -c 'echo out; echo err >&2; exit 7'`); stdout != "out\n" || stderr != "err\n" || status != 7 {
		t.Errorf("got %q, %q and %d", stdout, stderr, status)
	}
	c.prints(`hutch exec $id -- printf '[%s]' 'a b' a,b '' -- --help '$HOME'`, "[a b][a,b][][--][--help][$HOME]")
	c.prints(`MINE=2 hutch exec -u root -w /tmp -e A=1,x=y -e MINE $id sh -c 'echo $USER $PWD $A $MINE'`, "root /tmp 1,x=y 2")
	c.prints(`echo unread | hutch exec $id cat`, "")
	c.run(`head -c 5000000 /dev/urandom >data; cat data | hutch exec -i $id cat | cmp - data`)
	c.prints(`hutch exec -i $id head -n 1 < <(yes)`, "y")
	c.prints(`hutch logs -f $id $(hutch exec -d $id echo later)`, "later")
	c.prints(`echo 'echo $((6 * 7))' | hutch shell $id`, "42")
	c.fails(`hutch exec $id no-such-program`, 127, "not found")
	c.fails(`hutch exec -d $id no-such-program`, 127, "not found")
	c.fails(`hutch exec -d $id /etc/passwd`, 126, "Permission denied")
	// The shell that runs these two is no sign of a failure.
	c.run(`hutch exec $id sh -c 'echo exec sleep 600 >plain; chmod +x plain'; hutch exec -d $id ./plain && hutch exec -d -e PATH=.:/usr/bin $id plain`)
	c.fails(`hutch exec $id sh -c 'kill -9 $$'`, 137, "")
	c.fails(`hutch exec -u nobody-here $id true`, 125, "nobody-here")
	c.fails(`hutch exec -w $'/\e[2J' $id true`, 125, `/\x1b[2J`)
	c.fails(`hutch exec $id echo $'\xff'`, 125, "not UTF-8")
	c.fails(`hutch exec -it $id true`, 125, "not a terminal")
	c.fails(`hutch exec -i $id cat </`, 125, "reading the input")
	c.fails(`hutch shell --no-internet $id`, 125, "only for a temporary")
	c.fails(`hutch shell ""`, 125, "not a sandbox's id")
	c.fails(`hutch exec $id yes | head -n 1`, 141, "")
	c.fails(`hutch exec $id pgrep -x yes`, 1, "")
}

func TestCLIRunRemovesItsSandbox(t *testing.T) {
	c := newCLI(t)
	c.fails(`hutch run -l test=$test -- sh -c 'exit 3'`, 3, "")
	c.fails(`hutch run -l test=$test yes | head -n 1`, 141, "")
	c.fails(`hutch run -l test=$test -d -w /missing true`, 125, "/missing")
	c.fails(`hutch run -l test=$test -d no-such-program`, 127, "not found")
	c.fails(`hutch run -l test=$test --timeout 1s sleep 600`, 125, "is gone")
	c.fails(`hutch run`, 125, "name a command")

	polite, _ := c.start(`hutch run -l test=$test bash -c 'trap "echo bye; exit 9" TERM; sleep 600 & echo up; wait'`)
	polite.await("up")
	_ = polite.Process.Signal(syscall.SIGTERM)
	polite.ends(9)
	polite.await("bye")

	stubborn, _ := c.start(`hutch run -l test=$test bash -c 'trap "echo no \$((++n))" INT; echo no 0; while :; do sleep 600 & wait; done'`)
	for n := range 3 {
		stubborn.await(fmt.Sprint("no ", n))
		_ = stubborn.Process.Signal(syscall.SIGINT)
	}
	stubborn.ends(130)
	c.prints(`hutch ls -q -l test=$test`, "")
}

func (c cli) onTerminal(script string) (_ *background, keyboard *os.File) {
	b := &background{Cmd: c.command("exec " + script), t: c.T}
	terminal, err := pty.StartWithSize(b.Cmd, &pty.Winsize{Cols: 101, Rows: 31})
	if err != nil {
		c.Fatal(err)
	}
	c.Cleanup(func() { _ = terminal.Close() })
	go func() { _, _ = io.Copy(b, terminal) }()
	return b, terminal
}

func TestCLITerminal(t *testing.T) {
	c := newCLI(t)
	shell, terminal := c.onTerminal(`hutch shell -l test=$test`)
	shell.await("$ ")
	fmt.Fprint(terminal, "stty size; echo $TERM\r")
	shell.await("31 101\r\nxterm-256color")

	// A shell's loop would pass over a Ctrl-C that meets the exit of a child.
	fmt.Fprint(terminal, `perl -e '$SIG{WINCH} = sub { print qx(stty size) }; print "wai", "ting\n"; sleep 1 while 1'`+"\r")
	shell.await("waiting")
	if err := pty.Setsize(terminal, &pty.Winsize{Cols: 77, Rows: 22}); err != nil {
		t.Fatal(err)
	}
	shell.await("22 77")
	fmt.Fprint(terminal, "\x03")
	shell.await("22 77\r\n\r\n")
	fmt.Fprint(terminal, "exit 5\r")
	shell.ends(5)
	if mode, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); err != nil || mode.Lflag&unix.ICANON == 0 || mode.Lflag&unix.ECHO == 0 {
		t.Errorf("the terminal was left as %+v: %v", mode, err)
	}
	c.prints(`hutch ls -q -l test=$test`, "")

	ended, _ := c.onTerminal(`hutch shell $id`)
	ended.await("$ ")
	_ = ended.Process.Signal(syscall.SIGTERM)
	ended.ends(129)

	c.run(`mkfifo slow`)
	copying, _ := c.onTerminal(`hutch cp slow $id:`)
	copying.await("Copying")
	_ = copying.Process.Signal(syscall.SIGINT)
	copying.ends(130)
	copying, _ = c.onTerminal(`hutch cp slow $id:`)
	c.run(`echo late >slow`)
	copying.ends(0)
	c.prints(`hutch exec $id cat slow`, "late")
}

func TestCLIOutlastsTheServer(t *testing.T) {
	t.Parallel()
	c := cliOn(t, harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}}))
	echo, stdin := c.start(`hutch exec -i $id cat`)
	var want strings.Builder
	for i, stop := range []func(testing.TB){c.server.Kill, c.server.Stop} {
		fmt.Fprintln(io.MultiWriter(stdin, &want), "before", i)
		echo.await(want.String())
		stop(t)
		fmt.Fprintln(io.MultiWriter(stdin, &want), "during", i)
		c.server.Start(t)
		echo.await(want.String())
	}
	_ = stdin.Close()
	if echo.ends(0); echo.text() != want.String() {
		t.Errorf("got %q", echo.text())
	}
}
