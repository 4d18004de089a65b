package auth

import (
	"context"
	"errors"

	"hutch/internal/sandbox"
)

// FirstTeam is the team of the key that a server makes for its operator.
const FirstTeam = "default"

// FirstKey returns kept if that still works, and else a new key of FirstTeam.
func (t *Teams) FirstKey(ctx context.Context, kept string) (string, error) {
	if _, err := t.Identify(ctx, kept); !errors.Is(err, sandbox.ErrUnauthenticated) {
		return kept, err
	}
	team, err := t.firstTeam(ctx)
	if err != nil {
		return "", err
	}
	_, secret, err := t.CreateKey(ctx, team.ID, "hutch env")
	return secret, err
}

// EnsureKey makes a secret that the operator chose a key of FirstTeam, unless it
// works already.
func (t *Teams) EnsureKey(ctx context.Context, secret string) error {
	if _, err := t.Identify(ctx, secret); !errors.Is(err, sandbox.ErrUnauthenticated) {
		return err
	}
	team, err := t.firstTeam(ctx)
	if err != nil {
		return err
	}
	err = t.store.CreateKey(ctx, newKey(team, "--api-key", secret))
	// Another instance may have been first.
	if _, unknown := t.Identify(ctx, secret); unknown == nil {
		return nil
	}
	return err
}

func (t *Teams) firstTeam(ctx context.Context) (*sandbox.Team, error) {
	if _, err := t.Create(ctx, FirstTeam, sandbox.Quota{}); err != nil && !errors.Is(err, sandbox.ErrConflict) {
		return nil, err
	}
	return t.Get(ctx, FirstTeam)
}
