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
	programsImage = "programs.erofs"
)

// guestPrograms go into programsImage.
var guestPrograms = []string{"hutch-agent", "hutch-interpreter"}

// BuildKey names the build in programDir by its content, since a checkpoint
// opens only with the very engine and agent that it was made with.
func BuildKey(programDir string) (string, error) {
	sum := sha256.New()
	for _, program := range append([]string{engineProgram}, guestPrograms...) {
		file, err := os.Open(filepath.Join(programDir, program))
		if errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("%s is not in %s: it must lie beside hutch, where make build puts it", program, programDir)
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
// copyFile makes a new file with another's content, and pack an EROFS image of files.
func InstallBuild(dir, programDir string, copyFile func(to, from string, mode os.FileMode) error, pack func(to, dir string, names []string) error) error {
	return errors.Join(
		copyFile(filepath.Join(dir, engineProgram), filepath.Join(programDir, engineProgram), 0o755),
		pack(filepath.Join(dir, programsImage), programDir, guestPrograms))
}
