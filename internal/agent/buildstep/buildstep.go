// Package buildstep carries out the steps of a template build that are not
// commands. It runs in the guest as an ordinary process, `hutch-agent build-step`,
// so that an image needs no tar, useradd or chown, and so that no archive is
// ever unpacked on the host.
package buildstep

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Main runs one step and exits. It prints "+" if the step changed any file and
// "=" if not, and then the step's result. Warnings, and the reason for a failure,
// go to standard error.
func Main(args []string) {
	syscall.Umask(0o022)
	result, changed, err := run(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Print(map[bool]string{true: "+", false: "="}[changed], result)
	os.Exit(0)
}

func run(args []string) (result string, changed bool, err error) {
	is := func(verb string, count int) bool { return len(args) == 1+count && args[0] == verb }
	switch {
	case is("env", 0):
		return strings.Join(os.Environ(), "\x00"), false, nil
	case is("user", 1):
		return ensureAccount(args[1])
	case is("workdir", 3):
		who, err := lookup(args[1])
		if err != nil {
			return "", false, err
		}
		dir := who.resolve(args[2], args[3])
		_, err = os.Stat(dir)
		return dir, err != nil, who.mkdirAll(dir)
	case is("copy", 6):
		c, err := newCopier(args[1], args[2], args[3], args[4], args[5], args[6])
		if err != nil {
			return "", false, err
		}
		return "", true, c.unpack(os.Stdin)
	case is("finalize", 0):
		return "", true, finalize()
	}
	return "", false, fmt.Errorf("unknown build step %q", args)
}

// finalize lets any account install into /usr/local, whoever installed there before.
func finalize() error {
	return filepath.WalkDir("/usr/local", func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || err == nil && !entry.IsDir() {
			return nil
		}
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Mode().Perm() == 0o777 {
			return err
		}
		return os.Chmod(name, info.Mode()|0o777)
	})
}
