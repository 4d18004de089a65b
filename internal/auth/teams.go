package auth

import (
	"context"
	"errors"
	"regexp"
	"sync"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

var teamName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// Teams manages teams and their API keys. A team is named by its id or its name.
type Teams struct {
	store *store.Store

	mu    sync.Mutex
	known map[string]knownKey // by hash
	// revocations lets a lookup see that it raced with one, and cache nothing.
	revocations int
}

// NewTeams returns the teams that st holds.
func NewTeams(st *store.Store) *Teams {
	return &Teams{store: st, known: map[string]knownKey{}}
}

// Create makes a team, with no key.
func (t *Teams) Create(ctx context.Context, name string, quota sandbox.Quota) (*sandbox.Team, error) {
	if !teamName.MatchString(name) {
		return nil, sandbox.Errorf(sandbox.ErrInvalid,
			"%.100q cannot be a team's name: use up to 63 lower-case letters, digits, '-' and '_', and begin with a letter or digit", name)
	}
	team := &sandbox.Team{Name: name, Quota: quota}
	return team, t.store.CreateTeam(ctx, team)
}

// Get returns one team.
func (t *Teams) Get(ctx context.Context, team string) (*sandbox.Team, error) {
	return t.store.Team(ctx, team)
}

// List returns every team.
func (t *Teams) List(ctx context.Context) ([]*sandbox.Team, error) {
	return t.store.Teams(ctx)
}

// SetQuota replaces the limits of the team with the given id.
func (t *Teams) SetQuota(ctx context.Context, id string, quota sandbox.Quota) error {
	return t.store.SetQuota(ctx, id, quota)
}

// Revoke revokes all of a team's keys. It removes the team too unless it owns
// something, which a new key will then reach again.
func (t *Teams) Revoke(ctx context.Context, team string) (removed bool, err error) {
	found, err := t.Get(ctx, team)
	if err != nil {
		return false, err
	}
	defer t.forgetKeys()
	keys, err := t.store.Keys(ctx, found.ID)
	if err != nil {
		return false, err
	}
	for _, key := range keys {
		if err := t.store.DeleteKey(ctx, key.ID); err != nil && !errors.Is(err, sandbox.ErrNotFound) {
			return false, err
		}
	}
	err = t.store.DeleteTeam(ctx, found.ID)
	if errors.Is(err, sandbox.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
