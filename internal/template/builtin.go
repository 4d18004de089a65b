package template

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

// Base is the template of a create, or a build, that names none.
const Base = "base"

// installWait is less than the 60 s for which the SDKs wait for a create.
const installWait = 50 * time.Second

// A builtin is a template that every team has. It is made on first use, and
// made again when its description changes.
type builtin struct {
	name string
	// packages are Debian's, besides those of base.
	packages []string
	// script is run by bash as root, with `set -eu`, once the packages are in.
	script string
	// start and ready are as in any template.
	start, ready string
}

var builtins = []builtin{{name: Base}, codeInterpreter}

// unsupported are the templates that E2B's SDKs expect and Hutch lacks.
var unsupported = []string{"desktop", "devcontainer", "mcp-gateway"}

var basePackages = strings.Fields(`
	bash ca-certificates curl wget git openssh-client sudo procps psmisc iproute2 netbase tzdata
	less nano file patch jq socat rsync lsof tar gzip bzip2 xz-utils zstd zip unzip gcc g++ libc6-dev make pkgconf
	python3 python-is-python3 python3-pip python3-venv python3-dev nodejs npm`)

//go:embed recipes/base.sh
var baseScript string

func findBuiltin(name string) (builtin, bool) {
	i := slices.IndexFunc(builtins, func(t builtin) bool { return t.name == name })
	if i < 0 {
		return builtin{}, false
	}
	return builtins[i], true
}

func meansBuiltin(ref sandbox.Ref) bool {
	_, isBuiltin := findBuiltin(ref.Name)
	return isBuiltin && ref.Team == "" && ref.TagOrDefault() == sandbox.DefaultTag
}

func (t builtin) recipe() *nodev1.Recipe {
	return &nodev1.Recipe{Packages: slices.Concat(basePackages, t.packages), Script: baseScript + t.script}
}

// Recipes describes the images of the built-in templates, by name.
func Recipes() map[string]*nodev1.Recipe {
	recipes := map[string]*nodev1.Recipe{}
	for _, t := range builtins {
		recipes[t.name] = t.recipe()
	}
	return recipes
}

// provide makes the built-in template that a reference means, if it means one.
func (s *Service) provide(ctx context.Context, ref sandbox.Ref) error {
	if ref.Team != "" || ref.TagOrDefault() != sandbox.DefaultTag {
		return nil
	}
	if slices.Contains(unsupported, ref.Name) {
		return sandbox.Errorf(sandbox.ErrUnsupported, "the template %q is not built into Hutch; build one of your own with that name", ref.Name)
	}
	t, ok := findBuiltin(ref.Name)
	if !ok {
		return nil
	}
	// It goes on without a caller that gives up, whose next try then finds it.
	select {
	case result := <-s.making.DoChan(t.name, func() (any, error) { return nil, s.makeBuiltin(t) }):
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// provideForCreate is provide for a client that would time out, with no word of
// the cause, long before a template's packages are in.
func (s *Service) provideForCreate(ctx context.Context, ref sandbox.Ref) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(installWait, func() {
		if _, slow := s.installing.Load(ref.Name); slow {
			cancel(sandbox.Errorf(sandbox.ErrBeingMade, "the built-in template %q is being made for its first use: try again in a few minutes. "+
				"The work goes on meanwhile, and the server's log shows its progress", ref.Name))
		}
	}).Stop()
	return s.provide(ctx, ref)
}

// resolve is Store.Resolve with built-in templates made on demand.
func (s *Service) resolve(ctx context.Context, team string, ref sandbox.Ref) (*sandbox.Template, *sandbox.Build, error) {
	t, b, err := s.Store.Resolve(ctx, team, ref)
	if !errors.Is(err, sandbox.ErrNotFound) {
		return t, b, err
	}
	if err := s.provide(ctx, ref); err != nil {
		return nil, nil, err
	}
	return s.Store.Resolve(ctx, team, ref)
}

// WarmUp returns once a create from Base would be quick. In the background it
// renews the built-in templates that an earlier version made, which stay in
// service meanwhile.
func (s *Service) WarmUp(ctx context.Context) error {
	_, base, err := s.resolve(ctx, "", sandbox.Ref{Name: Base})
	if err != nil {
		return err
	}
	for _, t := range builtins {
		ref := sandbox.Ref{Name: t.name}
		if _, b, err := s.Store.Resolve(ctx, "", ref); err == nil && b.ID != s.buildID(t) {
			s.work.Go(func() {
				if err := s.provide(s.ctx, ref); err != nil && s.ctx.Err() == nil {
					slog.Warn("cannot renew a built-in template", "error", err)
				}
			})
		}
	}
	return s.Control.Warm(ctx, base, true)
}

// buildID follows from all that the template is made of.
func (s *Service) buildID(t builtin) string {
	recipe, programs := t.recipe(), ""
	if t.start != "" {
		programs = s.Runtime // its saved memory holds them
	}
	return uuid.NewSHA1(uuid.Nil, []byte(digest(t.name, recipe.Packages, recipe.Script, t.start, t.ready, s.DebianImage, programs))).String()
}

func (s *Service) makeBuiltin(t builtin) error {
	_, release, err := s.admit("")
	if err != nil {
		return err
	}
	defer release()
	ctx := s.ctx
	parent, err := s.Store.EnsureTemplate(ctx, "", t.name)
	if err != nil {
		return err
	}
	record := &sandbox.Build{
		ID: s.buildID(t), TemplateID: parent.ID, Status: sandbox.BuildReady,
		Resources: sandbox.DefaultResources, StartCommand: t.start, ReadyCommand: t.ready,
	}
	if _, err := s.Store.Build(ctx, record.ID); !errors.Is(err, sandbox.ErrNotFound) {
		return err
	}
	update, done := s.Progress(t.name)
	defer done()
	b := s.newBuilder(record, "", func(_ string, _ slog.Level, lines ...string) { update(lines[len(lines)-1]) })
	defer b.close()
	if err := b.buildBuiltin(ctx, t); err != nil {
		return sandbox.Errorf(sandbox.ErrUnavailable, "cannot make the built-in template %q: %v", t.name, err)
	}
	// Another server on the same database may have been first.
	if err := s.Store.InsertBuild(ctx, record); err != nil && !errors.Is(err, sandbox.ErrConflict) {
		return err
	}
	return s.Store.DropOtherBuilds(ctx, record)
}

func (b *builder) buildBuiltin(ctx context.Context, t builtin) error {
	b.installing.Store(t.name, true)
	defer b.installing.Delete(t.name)
	recipe := t.recipe()
	if b.DebianImage == "" {
		images, err := b.anyImages()
		if err != nil {
			return err
		}
		if err := b.makeImage(ctx, images, &nodev1.MakeImageRequest{Source: &nodev1.MakeImageRequest_Recipe{Recipe: recipe}}); err != nil {
			return err
		}
		b.installing.Delete(t.name)
		return b.finalize(ctx, b.stage.Source)
	}
	if err := b.fromImage(ctx, &nodev1.RegistryImage{Reference: b.DebianImage}); err != nil {
		return err
	}
	// The account was made before the script gave /etc/skel its quick login files.
	script := fmt.Sprintf(`set -eu
		apt-get update
		DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends %s
		apt-get clean
		%s
		install -o user -g user -m 644 /etc/skel/.profile /etc/skel/.bashrc /home/user/`, strings.Join(recipe.Packages, " "), recipe.Script)
	first := b.stage.Source
	if err := b.run(ctx, "its recipe in "+b.DebianImage, script, "root"); err != nil {
		return err
	}
	b.installing.Delete(t.name)
	return b.finalize(ctx, first)
}
