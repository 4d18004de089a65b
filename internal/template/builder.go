package template

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

// The sizes of a writable layer from which it is flattened into a new image.
// Every later step copies the layer, and so does every pause of every sandbox.
const (
	flattenAfterStep = 512 << 20
	flattenAtEnd     = 16 << 20
)

const defaultUser = "user"

// A builder makes one build.
type builder struct {
	*Service
	record *sandbox.Build
	// team is empty for a built-in template.
	team string
	// holder keeps the current stage from being collected.
	holder      string
	sink        func(step string, level slog.Level, lines ...string)
	outputLines atomic.Int64

	step  string
	stage sandbox.Stage
	force bool
	// storedBytes is about how much disk the current step has taken.
	storedBytes int64
	// guest, if set, has the stage's files and no process of an earlier step.
	guest *guest
}

func (s *Service) newBuilder(record *sandbox.Build, team string, sink func(string, slog.Level, ...string)) *builder {
	return &builder{
		Service: s, record: record, team: team, holder: s.holderPrefix + record.ID, sink: sink,
		step: baseStep, stage: sandbox.Stage{Defaults: sandbox.Defaults{User: defaultUser}},
	}
}

func (b *builder) close() {
	b.stopGuest()
	if err := b.Store.Release(context.Background(), b.holder, time.Now()); err != nil {
		slog.Warn("cannot release a build's files", "build", b.record.ID, "error", err)
	}
}

func (b *builder) build(ctx context.Context, plan Plan) error {
	b.force = plan.Force
	if err := b.begin(ctx, plan); err != nil {
		return err
	}
	first := b.stage.Source
	b.record.StartCommand = cmp.Or(plan.Start, b.record.StartCommand)
	b.record.ReadyCommand = cmp.Or(plan.Ready, b.record.ReadyCommand)
	for i, step := range plan.Steps {
		b.step, b.force = strconv.Itoa(i+1), b.force || step.Force
		title := fmt.Sprintf("[%d/%d] %s %.500s", i+1, len(plan.Steps), step.Type, step.describe())
		if err := b.cached(ctx, title, step, func() error { return b.apply(ctx, step) }); err != nil {
			return err
		}
	}
	return b.finalize(ctx, first)
}

// save makes the guest's files the stage's: an image if they have grown to
// flattenFrom bytes, and otherwise a saved state.
func (b *builder) save(ctx context.Context, flattenFrom int64) error {
	before := b.stage.Source
	node, err := b.Control.Reach(ctx, b.guest.node)
	if err != nil {
		return err
	}
	err = b.makeImage(ctx, b.Images(node), &nodev1.MakeImageRequest{
		Source: &nodev1.MakeImageRequest_Run{Run: b.guest.run}, MinLayerBytes: flattenFrom,
	})
	if err != nil || b.stage.Source != before {
		b.stopGuest()
		return err
	}
	return b.saveState(ctx, false)
}

func (b *builder) saveState(ctx context.Context, memory bool) error {
	source, err := b.Control.SaveHidden(ctx, b.guest.run.SandboxId, memory, b.holder)
	b.stage.Source = sandbox.Source{State: source.State}
	return err
}

// finalize turns the last stage into what sandboxes start from.
func (b *builder) finalize(ctx context.Context, first sandbox.Source) error {
	b.step = finalizeStep
	start, ready, resources := b.record.StartCommand, b.record.ReadyCommand, b.record.Resources
	// An image that no step has changed needs nothing more.
	if b.stage.Source != first || first.State != "" {
		err := b.cached(ctx, "Saving the files", []any{finalizeStep, resources}, func() error {
			// A state remembers the resources of the guest that saved it.
			if err := b.startGuest(ctx, resources); err != nil {
				return err
			}
			if _, _, err := b.helper(ctx, "root", nil, "finalize"); err != nil {
				return err
			}
			return b.save(ctx, flattenAtEnd)
		})
		if err != nil {
			return err
		}
	}
	if start != "" || ready != "" {
		title := fmt.Sprintf("Starting %.500s", strings.TrimSpace(start))
		err := b.cached(ctx, title, []any{start, ready, resources}, func() error {
			if err := b.startGuest(ctx, resources); err != nil {
				return err
			}
			if err := b.startUp(ctx, start, ready); err != nil {
				return err
			}
			// An upper bound, which counts only once no build has this state.
			b.storedBytes = int64(resources.MemoryMiB)<<20 + flattenAtEnd
			return b.saveState(ctx, true)
		})
		if err != nil {
			return err
		}
	}
	b.record.Source, b.record.Defaults = b.stage.Source, b.stage.Defaults
	return nil
}
