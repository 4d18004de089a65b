package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
)

const (
	bashPath   = "/bin/bash"
	helperPath = "/.hutch/hutch-agent"
	// maxEnvBytes bounds a template's variables in all, and the helper's reply.
	maxEnvBytes = 1 << 20
)

// describe gives the arguments for the log, without the values of variables,
// which are often secrets.
func (s Step) describe() string {
	if s.Type != "ENV" {
		return strings.TrimSpace(strings.Join(s.Args, " "))
	}
	var names []string
	for pair := range slices.Chunk(s.Args, 2) {
		names = append(names, pair[0])
	}
	return strings.Join(names, " ")
}

func (b *builder) apply(ctx context.Context, step Step) error {
	switch step.Type {
	case "RUN":
		return b.run(ctx, fmt.Sprintf("command '%.500s'", step.Args[0]), step.Args[0], cmp.Or(step.arg(1), b.stage.Defaults.User))
	case "ENV":
		return b.setEnv(ctx, step.Args)
	}
	// The source of a COPY is the client's to expand.
	args, err := b.expandAll(ctx, step.Args, true)
	if err != nil {
		return err
	}
	var changed bool
	switch defaults := &b.stage.Defaults; step.Type {
	case "USER":
		defaults.User, changed, err = b.helper(ctx, "root", nil, "user", args[0])
	case "WORKDIR":
		defaults.Workdir, changed, err = b.helper(ctx, "root", nil, "workdir", defaults.User, defaults.Workdir, args[0])
	case "COPY":
		upload, openErr := b.openUpload(ctx, b.team, step.FilesHash)
		if openErr != nil {
			return openErr
		}
		defer upload.Close()
		expanded := Step{Args: args}
		_, changed, err = b.helper(ctx, "root", upload, "copy",
			defaults.User, defaults.Workdir, step.Args[0], expanded.arg(1), expanded.arg(2), expanded.arg(3))
	}
	if err != nil {
		return fmt.Errorf("%s %.200s: %w", step.Type, step.describe(), err)
	}
	if !changed {
		return nil
	}
	return b.save(ctx, flattenAfterStep)
}

func (b *builder) run(ctx context.Context, title, script, user string) error {
	if err := b.needGuest(ctx); err != nil {
		return err
	}
	// Whatever the command leaves running ends with its step.
	defer b.stopGuest()
	if err := b.shell(ctx, script, user, &output{emit: b.logOutput}, nil); err != nil {
		return fmt.Errorf("failed to run %s: %w", title, err)
	}
	return b.save(ctx, flattenAfterStep)
}

// shell runs a script as the SDKs would. If it fails, the error ends with what
// it printed last.
func (b *builder) shell(ctx context.Context, script, user string, out *output, started func()) error {
	err := b.guest.exec(ctx, command{
		argv: []string{bashPath, "-l", "-c", script}, user: user,
		dir: b.stage.Defaults.Workdir, env: b.stage.Defaults.Env, stdout: out, stderr: out, started: started,
	})
	tail := out.end()
	if err == nil || tail == "" {
		return err
	}
	if strings.Contains(tail, `\r'`) || strings.Contains(tail, "^M") || strings.Contains(tail, "required file not found") {
		tail += "\n(a script with Windows line endings, CRLF, fails like this)"
	}
	return fmt.Errorf("%w\n%s", err, tail)
}

func (b *builder) setEnv(ctx context.Context, pairs []string) error {
	expanded, err := b.expandAll(ctx, pairs, false)
	if err != nil {
		return err
	}
	env := map[string]string{}
	maps.Copy(env, b.stage.Defaults.Env)
	for i := 0; i < len(pairs); i += 2 {
		env[pairs[i]] = expanded[i+1]
	}
	size := 0
	for name, value := range env {
		size += len(name) + len(value)
	}
	if size > maxEnvBytes/2 {
		return invalid("the template's variables come to more than %d KiB", maxEnvBytes>>11)
	}
	b.stage.Defaults.Env = env
	return nil
}

// expandAll expands variables as the current account's processes would see them.
func (b *builder) expandAll(ctx context.Context, args []string, keepUnknown bool) ([]string, error) {
	if !slices.ContainsFunc(args, variable.MatchString) {
		return args, nil
	}
	listing, _, err := b.helper(ctx, b.stage.Defaults.User, nil, "env")
	if err != nil {
		return nil, err
	}
	env := parseEnv(strings.Split(listing, "\x00"))
	expanded := make([]string, len(args))
	for i, arg := range args {
		if expanded[i], err = expand(arg, env, keepUnknown); err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// helper runs package buildstep in the guest. It returns the result, and whether
// any file changed.
func (b *builder) helper(ctx context.Context, user string, stdin io.Reader, args ...string) (string, bool, error) {
	if err := b.needGuest(ctx); err != nil {
		return "", false, err
	}
	reply, remarks := &boundedText{}, &output{}
	err := b.guest.exec(ctx, command{
		argv: append([]string{helperPath, "build-step"}, args...), user: user,
		dir: "/", env: b.stage.Defaults.Env, stdin: stdin, stdout: reply, stderr: remarks,
	})
	said := remarks.end()
	if _, exited := errors.AsType[exitError](err); exited && said != "" {
		return "", false, errors.New(said)
	}
	if err != nil {
		return "", false, err
	}
	if said != "" {
		b.log(slog.LevelWarn, remarks.tail...)
	}
	result, unchanged := strings.CutPrefix(strings.ToValidUTF8(string(*reply), "\uFFFD"), "=")
	if !unchanged {
		result = strings.TrimPrefix(result, "+")
	}
	return result, !unchanged, nil
}

type boundedText []byte

func (t *boundedText) Write(data []byte) (int, error) {
	if len(*t)+len(data) > maxEnvBytes {
		return 0, errors.New("the guest's reply is too long")
	}
	*t = append(*t, data...)
	return len(data), nil
}
