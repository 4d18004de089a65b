package store

import (
	"context"
	"time"

	"hutch/internal/sandbox"
)

const (
	secretColumns = `id, team_id, name, version, metadata, created_at, updated_at`
	// No name looks like an id.
	whereSecret = ` WHERE team_id = $1 AND (id = $2 OR name = $2)`
)

func scanSecret(row scanner) (*sandbox.Secret, error) {
	var s sandbox.Secret
	return &s, row.Scan(&s.ID, &s.TeamID, &s.Name, &s.Version, jsonAt(&s.Metadata), timeAt(&s.CreatedAt), timeAt(&s.UpdatedAt))
}

// CreateSecret sets the secret's version and times, unless its team has limit
// secrets already. The store never sees a value but sealed.
func (s *Store) CreateSecret(ctx context.Context, secret *sandbox.Secret, sealed []byte, limit int) error {
	secret.Version, secret.CreatedAt = 1, Now()
	secret.UpdatedAt = secret.CreatedAt
	err := s.write(ctx, func(tx queries) error {
		if err := tx.lockTeam(ctx, secret.TeamID); err != nil {
			return err
		}
		added, err := tx.exec(ctx, `INSERT INTO secrets (`+secretColumns+`, sealed)
			SELECT $1, $2, $3, 1, $4, $5, $5, $6 WHERE (SELECT count(*) FROM secrets WHERE team_id = $2) < $7`,
			secret.ID, secret.TeamID, secret.Name, asJSON{secret.Metadata}, micros(secret.CreatedAt), sealed, limit)
		if err == nil && added == 0 {
			return sandbox.Errorf(sandbox.ErrQuota, "a team can have at most %d secrets", limit)
		}
		return err
	})
	return explain(err, errDuplicate, "a secret named %q exists already", secret.Name)
}

// UpdateSecret replaces a secret's value and, unless it is nil, its metadata.
func (s *Store) UpdateSecret(ctx context.Context, team, id string, sealed []byte, metadata map[string]string) (secret *sandbox.Secret, err error) {
	var replacement any
	if metadata != nil {
		replacement = asJSON{metadata}
	}
	err = s.write(ctx, func(tx queries) error {
		secret, err = scanSecret(tx.row(ctx,
			`UPDATE secrets SET sealed = $3, metadata = COALESCE($4, metadata), updated_at = $5, version = version + 1`+
				whereSecret+` RETURNING `+secretColumns, team, id, sealed, replacement, micros(Now())))
		return err
	})
	return secret, noSecret(err, id)
}

// Secret finds one of a team's secrets.
func (s *Store) Secret(ctx context.Context, team, idOrName string) (*sandbox.Secret, error) {
	secret, err := scanSecret(s.row(ctx, `SELECT `+secretColumns+` FROM secrets`+whereSecret, team, idOrName))
	return secret, noSecret(err, idOrName)
}

// SealedSecret gives a secret's id and its sealed value.
func (s *Store) SealedSecret(ctx context.Context, team, idOrName string) (id string, sealed []byte, err error) {
	err = s.row(ctx, `SELECT id, sealed FROM secrets`+whereSecret, team, idOrName).Scan(&id, &sealed)
	return id, sealed, noSecret(err, idOrName)
}

// Secrets lists a team's secrets, newest first.
func (s *Store) Secrets(ctx context.Context, team string, page sandbox.Page) ([]*sandbox.Secret, string, error) {
	l := &listing{selection: `SELECT ` + secretColumns + ` FROM secrets`, time: "created_at", key: "id"}
	l.where(`team_id = ?`, team)
	return listPage(ctx, s, l, page, scanSecret, func(secret *sandbox.Secret) (time.Time, string) { return secret.CreatedAt, secret.ID })
}

// DeleteSecret removes one of a team's secrets.
func (s *Store) DeleteSecret(ctx context.Context, team, idOrName string) error {
	return noSecret(found(s.exec(ctx, `DELETE FROM secrets`+whereSecret, team, idOrName)), idOrName)
}

func noSecret(err error, secret string) error {
	return explain(err, sandbox.ErrNotFound, "secret %q was not found", secret)
}
