package template

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"log/slog"
	"time"
)

const provisionTimeout = 10 * time.Minute

//go:embed recipes/provision.sh
var provisionScript string

// provision installs those of the programs that the image lacks. If that fails the
// build goes on with the image as it is, provided that it has bash.
func (b *builder) provision(ctx context.Context, programs ...string) error {
	if err := b.needGuest(ctx); err != nil {
		return err
	}
	defer b.stopGuest()
	limited, cancel := context.WithTimeout(ctx, provisionTimeout)
	defer cancel()
	out := &output{emit: b.logOutput}
	run := func(out io.Writer, argv ...string) error {
		return b.guest.exec(limited, command{argv: argv, user: "root", env: b.stage.Defaults.Env, stdout: out, stderr: out})
	}
	hasBash := func() bool { return run(io.Discard, bashPath, "-c", ":") == nil }
	shell := bashPath
	if !hasBash() {
		shell = "/bin/sh"
	}
	err := run(out, append([]string{shell, "-l", "-c", provisionScript, shell}, programs...)...)
	said := out.end()
	_, exited := errors.AsType[exitError](err)
	switch {
	case shell != bashPath && (err != nil || !hasBash()):
		return invalid("the image has no /bin/bash, which the SDKs run every command with, and it could not be installed\n%s", said)
	case exited || limited.Err() != nil && ctx.Err() == nil:
		b.log(slog.LevelWarn, "They could not be installed, so the build goes on without them. Skip the cache to try again.")
		return nil
	case err != nil || said == "":
		return err
	}
	return b.save(ctx, flattenAtEnd)
}
