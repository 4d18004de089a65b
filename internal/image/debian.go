package image

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Debian 13's public archive keys. The keyring of an older Debian or of Ubuntu
// may not have them.
//
//go:embed debian/archive-keys.asc
var archiveKeys []byte

// A Recipe describes a Debian 13 system.
type Recipe struct {
	Packages []string
	// Script is run by bash, as root in the new system, after the packages are in.
	Script string
}

// Manuals and translations are left out, as in Debian's slim images.
var dpkgOptions = []string{
	"force-unsafe-io",
	"path-exclude=/usr/share/doc/*", "path-include=/usr/share/doc/*/copyright",
	"path-exclude=/usr/share/man/*/*", "path-exclude=/usr/share/info/*", "path-exclude=/usr/share/locale/*/*",
}

// Bootstrap adds the recipe's system to the tree, with the host's mmdebstrap. It
// tells progress of each stage.
func (t *Tree) Bootstrap(ctx context.Context, recipe Recipe, tempDir string, progress func(string)) error {
	work, err := os.MkdirTemp(tempDir, "debian")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	keys, script := filepath.Join(work, "keys.asc"), filepath.Join(work, "script")
	if err := errors.Join(os.WriteFile(keys, archiveKeys, 0o644), os.WriteFile(script, []byte(recipe.Script), 0o644)); err != nil {
		return err
	}
	args := []string{
		"--mode=root", "--variant=minbase", "--format=tar", "--skip=output/dev", "--verbose",
		"--keyring=" + keys, "--include=" + strings.Join(recipe.Packages, ","),
		`--aptopt=Acquire::Retries "3"`, `--aptopt=APT::Sandbox::User "root"`, `--aptopt=Acquire::Languages "none"`,
		`--customize-hook=sed -i /Sandbox::User/d "$1/etc/apt/apt.conf.d/99mmdebstrap"`,
		// The path of the keys means nothing in the image, which has its own.
		`--customize-hook=sed -i 's/\[signed-by=[^]]*\] //' "$1/etc/apt/sources.list"`,
		`--customize-hook=chroot "$1" bash -s <"$HUTCH_SCRIPT"`,
	}
	for _, option := range dpkgOptions {
		args = append(args, "--dpkgopt="+option)
	}
	cmd := exec.CommandContext(ctx, "mmdebstrap", append(args, "trixie", "-")...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR=" + work, "HUTCH_SCRIPT=" + script}
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	// However it ends, its mounts and its children go with its namespaces.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL, Setpgid: true,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: install mmdebstrap, or name a Debian 13 image with --debian-image", err)
	}
	tail := make(chan string)
	go func() { tail <- follow(stderr, progress) }()
	applyErr := t.Apply(stdout, OCILayer)
	_, _ = io.Copy(io.Discard, stdout)
	lastLines := <-tail
	if err := cmd.Wait(); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("mmdebstrap: %w\n%s", err, lastLines))
	}
	return applyErr
}

// follow reports the lines of mmdebstrap's log that show progress, and returns its end.
func follow(log io.Reader, progress func(string)) string {
	var tail []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		line := strings.TrimSpace(lines.Text())
		tail = append(tail[max(0, len(tail)-19):], line)
		switch words := strings.Fields(line); {
		case strings.HasPrefix(line, "Get:") && len(words) > 4:
			progress("Downloading " + words[4])
		case strings.HasPrefix(line, "Unpacking "), strings.HasPrefix(line, "Setting up "):
			stage, _, _ := strings.Cut(line, " (")
			progress(stage)
		case strings.HasPrefix(line, "I: creating tarball"):
			progress("Writing the image")
		}
	}
	_, _ = io.Copy(io.Discard, log)
	return strings.Join(tail, "\n")
}
