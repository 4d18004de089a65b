package template

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/clock"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

const (
	progressInterval = 250 * time.Millisecond
	chunkSize        = 1 << 20
)

// begin finds or makes the first stage.
func (b *builder) begin(ctx context.Context, plan Plan) error {
	switch {
	case plan.Image != nil:
		if err := b.fromImage(ctx, plan.Image); err != nil {
			return err
		}
		// E2B adds these to every image.
		programs := []string{"bash", "sudo", "curl", "git"}
		return b.cached(ctx, "Looking for "+strings.Join(programs, ", "), provisionScript, func() error { return b.provision(ctx, programs...) })
	case plan.Archive != "":
		if err := b.fromArchive(ctx, plan.Archive); err != nil {
			return err
		}
		return b.provision(ctx, "bash")
	case plan.Template != "":
		return b.fromTemplate(ctx, b.team, plan.Template)
	}
	// The built-in one, even if the team has a template of that name.
	return b.fromTemplate(ctx, "", cmp.Or(plan.builtin, Base))
}

func (b *builder) fromTemplate(ctx context.Context, team, reference string) error {
	b.logf("FROM the template %.500s", reference)
	ref, err := sandbox.ParseRef(reference)
	if err != nil {
		return err
	}
	_, parent, err := b.resolve(ctx, team, ref)
	if err != nil {
		return err
	}
	b.stage = sandbox.Stage{Source: parent.Source, Defaults: parent.Defaults}
	b.record.StartCommand, b.record.ReadyCommand = parent.StartCommand, parent.ReadyCommand
	return b.Store.Hold(ctx, b.holder, parent.Source)
}

// fromImage asks the registry at every build, so that a moved tag is followed
// and credentials that were revoked stop working.
func (b *builder) fromImage(ctx context.Context, image *nodev1.RegistryImage) error {
	images, err := b.anyImages()
	if err != nil {
		return err
	}
	resolved, err := images.ResolveImage(ctx, &nodev1.ResolveImageRequest{Registry: image})
	if err != nil {
		return plainError(err)
	}
	title := "FROM " + image.Reference
	image.Reference = resolved.Reference
	return b.cached(ctx, title, resolved.Reference, func() error {
		return b.makeImage(ctx, images, &nodev1.MakeImageRequest{Source: &nodev1.MakeImageRequest_Registry{Registry: image}})
	})
}

// fromArchive consumes the upload, which is large and is made for one build.
func (b *builder) fromArchive(ctx context.Context, hash string) error {
	b.logf("FROM the uploaded archive")
	images, err := b.anyImages()
	if err != nil {
		return err
	}
	upload, err := b.openUpload(ctx, b.team, hash)
	if err != nil {
		return err
	}
	defer upload.Close()
	// If this fails, the upload expires.
	defer func() { _ = b.uploads.remove(context.WithoutCancel(ctx), uploadName(b.team, hash), time.Now()) }()
	request := &nodev1.StageArchiveRequest{Job: sandbox.NewID()}
	for chunk := make([]byte, chunkSize); ; request.Offset += int64(len(request.Data)) {
		n, err := upload.Read(chunk)
		if errors.Is(err, io.EOF) && request.Offset == 0 {
			return invalid("the uploaded archive is empty")
		} else if errors.Is(err, io.EOF) {
			return b.makeImage(ctx, images, &nodev1.MakeImageRequest{Job: request.Job, Source: &nodev1.MakeImageRequest_Archive{Archive: true}})
		}
		if request.Data = chunk[:n]; err == nil {
			_, err = images.StageArchive(ctx, request)
		}
		if err != nil {
			return plainError(err)
		}
	}
}

// anyImages chooses the node for an image that comes from no guest.
func (s *Service) anyImages() (nodev1.ImageServiceClient, error) {
	node, err := s.Control.AnyNode()
	if err != nil {
		return nil, err
	}
	return s.Images(node), nil
}

// makeImage makes the stage's files an image, unless the node declines to.
func (b *builder) makeImage(ctx context.Context, images nodev1.ImageServiceClient, request *nodev1.MakeImageRequest) error {
	if request.Job == "" {
		request.Job = sandbox.NewID()
	}
	following, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		b.follow(following, images, request.Job)
	}()
	made, err := images.MakeImage(ctx, request)
	stop()
	<-stopped
	b.storedBytes = made.GetSizeBytes()
	if err != nil || made.Image == "" {
		return plainError(err)
	}
	b.stage.Source = sandbox.Source{Image: made.Image}
	if len(made.Env) > 0 {
		b.stage.Defaults.Env = parseEnv(made.Env)
		// These describe the image's own USER, which is not the account that commands run as.
		for _, name := range []string{"HOME", "USER", "LOGNAME"} {
			delete(b.stage.Defaults.Env, name)
		}
	}
	return b.Store.Hold(ctx, b.holder, b.stage.Source)
}

// follow logs what the node says of a job, until ctx ends.
func (b *builder) follow(ctx context.Context, images nodev1.ImageServiceClient, job string) {
	for last := ""; clock.Sleep(ctx, progressInterval) == nil; {
		progress, _ := images.ImageProgress(ctx, &nodev1.ImageProgressRequest{Job: job})
		if message := progress.GetMessage(); message != "" && message != last {
			b.logf("%s", message)
			last = message
		}
	}
}

func parseEnv(pairs []string) map[string]string {
	env := map[string]string{}
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" && !strings.ContainsRune(pair, 0) {
			env[name] = value
		}
	}
	return env
}

// plainError drops the code from a Connect error, since builds report only text.
func plainError(err error) error {
	if e, ok := errors.AsType[*connect.Error](err); ok {
		return errors.New(e.Message())
	}
	return err
}
