package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The layout of a build's directory. Old builds are kept, so it is fixed.
const (
	engineProgram = "hutch-engine"
	guestPrograms = "guest"
	helpersDir    = "gvisor-bin"
)

// helpers are the names under which runsc looks for the rest of gVisor.
var helpers = []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter"}

// programs maps the files that make up a build to their places in it.
var programs = [][2]string{
	{engineProgram, engineProgram},
	{"hutch-agent", guestPrograms + "/hutch-agent"},
	{"hutch-interpreter", guestPrograms + "/hutch-interpreter"},
}

// BuildKey names the build in programDir by its content, since a checkpoint
// opens only with the very engine and agent that it was made with.
func BuildKey(programDir string) (string, error) {
	sum := sha256.New()
	for _, program := range programs {
		file, err := os.Open(filepath.Join(programDir, program[0]))
		if errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("%s is not in %s: it must lie beside hutch, where make build puts it", program[0], programDir)
		} else if err != nil {
			return "", err
		}
		_, err = io.Copy(sum, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// InstallBuild lays out the programs of programDir in the empty directory dir.
// copyFile makes a new file with another's content.
func InstallBuild(dir, programDir string, copyFile func(to, from string, mode os.FileMode) error) error {
	for _, sub := range []string{guestPrograms, helpersDir} {
		path := filepath.Join(dir, sub)
		// Every account of a guest must get in, whatever the server's umask.
		if err := errors.Join(os.Mkdir(path, 0o755), os.Chmod(path, 0o755)); err != nil {
			return err
		}
	}
	for _, program := range programs {
		if err := copyFile(filepath.Join(dir, program[1]), filepath.Join(programDir, program[0]), 0o755); err != nil {
			return err
		}
	}
	for _, helper := range helpers {
		if err := os.Link(filepath.Join(dir, engineProgram), filepath.Join(dir, helpersDir, helper)); err != nil {
			return err
		}
	}
	return nil
}
