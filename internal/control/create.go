package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// OnMissingTemplate names a function that Create calls when it finds no template,
// and before it looks once more. An error from it is Create's.
func (c *Control) OnMissingTemplate(makeTemplate func(context.Context, sandbox.Ref) error) {
	c.makeTemplate.Store(&makeTemplate)
}

// Create starts a sandbox from a template or a snapshot. It answers when this returns.
func (c *Control) Create(ctx context.Context, teamID, reference string, settings sandbox.Settings) (*sandbox.Sandbox, error) {
	if ids, repeated := earlierEffect[[]string](ctx); repeated {
		return c.await(ctx, teamID, ids[0])
	}
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	team, err := c.teamAllowing(ctx, teamID, settings.Timeout)
	if err != nil {
		return nil, err
	}
	template, build, err := c.resolve(ctx, teamID, reference)
	if err != nil {
		return nil, err
	}
	settings.Mounts = slices.Clone(settings.Mounts)
	for i, m := range settings.Mounts {
		if settings.Mounts[i].VolumeID, err = c.store.MountedVolume(ctx, teamID, m); err != nil {
			return nil, err
		}
	}
	sb := c.newSandbox(teamID, template.ID, build.Source, sandbox.Spec{
		Settings: settings, Alias: template.Name, BuildID: build.ID, Resources: build.Resources, Defaults: build.Defaults,
	})
	// A pool of a snapshot's copies would run its user's processes ahead of time.
	pooled := build.SandboxID == ""
	created, err := c.create(ctx, sb, pooled, store.AdmitNew(team, 1), noteEffect(ctx, []string{sb.ID}))
	if isStale(err) {
		// Another instance took this one for dead, and has the outcome.
		return c.await(ctx, teamID, sb.ID)
	}
	return created, err
}

func (c *Control) resolve(ctx context.Context, team, reference string) (*sandbox.Template, *sandbox.Build, error) {
	ref, err := sandbox.ParseRef(reference)
	if err != nil {
		return nil, nil, err
	}
	template, build, err := c.store.Resolve(ctx, team, ref)
	makeTemplate := c.makeTemplate.Load()
	if !errors.Is(err, sandbox.ErrNotFound) || makeTemplate == nil {
		return template, build, err
	}
	if err := (*makeTemplate)(ctx, ref); err != nil {
		return nil, nil, err
	}
	return c.store.Resolve(ctx, team, ref)
}

func (c *Control) newSandbox(team, template string, origin sandbox.Source, spec sandbox.Spec) *sandbox.Sandbox {
	now := store.Now()
	return &sandbox.Sandbox{
		ID: sandbox.NewID(), TeamID: team, TemplateID: template, Spec: spec,
		Phase: sandbox.Starting, StartedAt: now, Deadline: now.Add(spec.Timeout),
		Run: 1, Origin: origin, Version: 1, Owner: c.instance,
	}
}

// create records a new sandbox, together with the given steps, and starts it.
func (c *Control) create(ctx context.Context, sb *sandbox.Sandbox, pooled bool, steps ...store.Step) (*sandbox.Sandbox, error) {
	policy, err := c.policy(ctx, sb)
	if err != nil {
		return nil, err
	}
	unlock, err := c.lock(ctx, sb.ID)
	if err != nil {
		return nil, err
	}
	defer unlock()
	ctx, cancel := detach(ctx)
	defer cancel()

	if err := c.insert(ctx, sb, steps); err != nil {
		return nil, err
	}
	if len(sb.Network.Egress.Rules) > 0 {
		// A secret that changed before the sandbox was recorded did not refresh it.
		if policy, err = c.policy(ctx, sb); err != nil {
			_, err = c.abandonStart(ctx, sb, err)
			return nil, err
		}
	}
	if sb, err = c.start(ctx, sb, policy, pooled); err != nil {
		return nil, err
	}
	return sb, nil
}

// insert gives a new sandbox its node, and records it.
func (c *Control) insert(ctx context.Context, sb *sandbox.Sandbox, steps []store.Step) error {
	for {
		n, err := c.needsOf(ctx, sb, sb.Origin)
		if err != nil {
			return err
		}
		var placed store.Step
		if sb.NodeID, placed, err = c.place(n, sb); err != nil {
			return err
		}
		if err := c.apply(ctx, slices.Concat(steps, []store.Step{placed, store.Insert(sb)})...); !errors.Is(err, store.ErrMisplaced) {
			return err
		}
	}
}

// await returns a sandbox once it is settled.
func (c *Control) await(ctx context.Context, team, id string) (found *sandbox.Sandbox, err error) {
	err = c.change(ctx, ownedBy(team), id, func(_ context.Context, sb *sandbox.Sandbox) error {
		found = sb
		return nil
	})
	return found, err
}

// teamAllowing finds a team, and checks a lifetime against its quota.
func (c *Control) teamAllowing(ctx context.Context, id string, timeout time.Duration) (*sandbox.Team, error) {
	if err := sandbox.ValidateTimeout(timeout); err != nil {
		return nil, err
	}
	team, err := c.store.Team(ctx, id)
	if err == nil && team.Quota.Lifetime != 0 && timeout > team.Quota.Lifetime {
		return nil, sandbox.Errorf(sandbox.ErrInvalid, "the timeout cannot be longer than the team's limit of %s", team.Quota.Lifetime)
	}
	return team, err
}
