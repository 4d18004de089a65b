package store

import (
	"cmp"
	"context"

	"hutch/internal/sandbox"
)

const selectTeams = `SELECT id, name, quota, created_at FROM teams `

func scanTeam(row scanner) (*sandbox.Team, error) {
	var t sandbox.Team
	return &t, row.Scan(&t.ID, &t.Name, jsonAt(&t.Quota), timeAt(&t.CreatedAt))
}

// CreateTeam sets the team's time and, if it has none, its id.
func (s *Store) CreateTeam(ctx context.Context, t *sandbox.Team) error {
	t.ID, t.CreatedAt = cmp.Or(t.ID, sandbox.NewID()), Now()
	_, err := s.exec(ctx, `INSERT INTO teams (id, name, quota, created_at) VALUES ($1, $2, $3, $4)`,
		t.ID, t.Name, asJSON{t.Quota}, micros(t.CreatedAt))
	return explain(err, errDuplicate, "a team named %q exists already", t.Name)
}

// Team finds a team by its id or, failing that, its name.
func (s *Store) Team(ctx context.Context, idOrName string) (*sandbox.Team, error) {
	t, err := scanTeam(s.row(ctx, selectTeams+`WHERE id = $1 OR lower(name) = lower($1) ORDER BY id <> $1 LIMIT 1`, idOrName))
	return t, noTeam(err, idOrName)
}

// Teams lists every team, oldest first.
func (s *Store) Teams(ctx context.Context) ([]*sandbox.Team, error) {
	return all(ctx, s, scanTeam, selectTeams+`ORDER BY created_at, id`)
}

// SetQuota replaces a team's quota.
func (s *Store) SetQuota(ctx context.Context, id string, quota sandbox.Quota) error {
	return noTeam(found(s.exec(ctx, `UPDATE teams SET quota = $2 WHERE id = $1`, id, asJSON{quota})), id)
}

// DeleteTeam removes a team and its keys, unless it still owns something.
func (s *Store) DeleteTeam(ctx context.Context, id string) error {
	err := found(s.exec(ctx, `DELETE FROM teams WHERE id = $1`, id))
	return explain(noTeam(err, id), errReference, "the team still has sandboxes, templates, snapshots, volumes or secrets")
}

func noTeam(err error, team string) error {
	return explain(err, sandbox.ErrNotFound, "team %q was not found", team)
}

const selectKeys = `SELECT id, team_id, name, hash, hint, created_at FROM api_keys `

func scanKey(row scanner) (*sandbox.Key, error) {
	var k sandbox.Key
	return &k, row.Scan(&k.ID, &k.TeamID, &k.Name, &k.Hash, &k.Hint, timeAt(&k.CreatedAt))
}

// CreateKey sets the key's time and, if it has none, its id.
func (s *Store) CreateKey(ctx context.Context, k *sandbox.Key) error {
	k.ID, k.CreatedAt = cmp.Or(k.ID, sandbox.NewID()), Now()
	_, err := s.exec(ctx, `INSERT INTO api_keys (id, team_id, name, hash, hint, created_at) VALUES ($1, $2, $3, $4, $5, $6)`,
		k.ID, k.TeamID, k.Name, k.Hash, k.Hint, micros(k.CreatedAt))
	return explain(err, errReference, "team %q was deleted", k.TeamID)
}

// KeyByHash finds a key.
func (s *Store) KeyByHash(ctx context.Context, hash string) (*sandbox.Key, error) {
	return scanKey(s.row(ctx, selectKeys+`WHERE hash = $1`, hash))
}

// Keys lists a team's keys, or all keys if team is empty, oldest first.
func (s *Store) Keys(ctx context.Context, team string) ([]*sandbox.Key, error) {
	return all(ctx, s, scanKey, selectKeys+`WHERE $1 IN (team_id, '') ORDER BY created_at, id`, team)
}

// DeleteKey revokes a key.
func (s *Store) DeleteKey(ctx context.Context, id string) error {
	err := found(s.exec(ctx, `DELETE FROM api_keys WHERE id = $1`, id))
	return explain(err, sandbox.ErrNotFound, "key %q was not found", id)
}
