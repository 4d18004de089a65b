package interpreter

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A bashLink drives an interactive bash, the only kind that drops what it is
// doing on SIGINT and lives on. kernels/bash sets it up.
type bashLink struct {
	kernel *kernel
	prompt *os.File
	// script holds the cell, since bash reads its prompt a byte at a time. It is in
	// memory, so that cells run on a full disk.
	script *os.File
}

var bashName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func checkBashCell(job cell) error {
	for name := range job.Env {
		if !bashName.MatchString(name) {
			return refuse(http.StatusBadRequest, "env_vars: bash has no variables with names like %q", name)
		}
	}
	if strings.Contains(job.Code, "\x00") {
		return refuse(http.StatusBadRequest, "bash cannot run code that holds a NUL")
	}
	return nil
}

func startBash(k *kernel, cwd string) (link, error) {
	if err := k.unpack(languageBash); err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("cell", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	b := bashLink{kernel: k, script: os.NewFile(uintptr(fd), fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd))}
	k.closeAtEnd(b.script)
	argv := []string{"/bin/bash", "--noediting", "--rcfile", filepath.Join(k.dir, "kernel.bash"), "-i"}
	b.prompt, err = k.openPipes(func(requests, messages *os.File) error {
		return k.spawn(cwd, argv, k.claim.Env, requests, messages)
	})
	return b, err
}

func (b bashLink) submit(job cell) error {
	script := bashScript(job)
	if _, err := b.script.WriteAt([]byte(script), 0); err != nil {
		return err
	}
	if err := b.script.Truncate(int64(len(script))); err != nil {
		return err
	}
	// A late interrupt of the last cell can cost the line its first byte.
	_, err := fmt.Fprintf(b.prompt, " . %s </dev/null\n", b.script.Name())
	return err
}

func (b bashLink) interrupt(string) { _ = b.kernel.signal(syscall.SIGINT) }

func bashScript(job cell) string {
	script := fmt.Appendf(nil, "{ __hutch_begin %s %t; } 2>/dev/null\n", job.ID, job.Silent)
	assign := func(prefix string, env map[string]string) {
		for name, value := range env {
			if bashName.MatchString(name) {
				script = fmt.Appendf(script, "%s%s=%s ", prefix, name, bashQuote(value))
			}
		}
	}
	if diff := job.Change; diff != nil {
		assign("\nexport ", diff.Set)
		for _, name := range diff.Unset {
			script = fmt.Appendf(script, "\nunset -v %s", bashQuote(name))
		}
		if diff.Reseed {
			script = append(script, "\nRANDOM=$SRANDOM"...)
		}
		script = append(script, '\n')
	}
	assign("", job.Env)
	// To bash the CR of a file saved on Windows is part of the line's last word.
	return string(script) + "eval -- " + bashQuote(strings.ReplaceAll(job.Code, "\r\n", "\n")) + "\n"
}

func bashQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
