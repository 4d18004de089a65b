package store

import (
	"context"
	"time"
)

// Request is the record of a request that came with an idempotency key.
type Request struct {
	TeamID      string
	Key         string
	Fingerprint string
	// Owner is the server instance that is carrying it out.
	Owner string
	// Effect is what NoteEffect noted, as JSON, and empty until then.
	Effect string
	// Status is zero until the request is answered.
	Status int
	Body   []byte
}

// BeginRequest records r, unless its key was used after the given time. It returns
// the record that the key now has.
func (s *Store) BeginRequest(ctx context.Context, r *Request, after time.Time) (*Request, error) {
	first := &Request{TeamID: r.TeamID, Key: r.Key}
	return first, s.Apply(ctx,
		statement(`DELETE FROM requests WHERE team_id = $1 AND name = $2 AND created_at <= $3`, r.TeamID, r.Key, micros(after)),
		statement(`INSERT INTO requests (team_id, name, fingerprint, owner, effect, status, created_at)
			VALUES ($1, $2, $3, $4, '', 0, $5) ON CONFLICT DO NOTHING`, r.TeamID, r.Key, r.Fingerprint, r.Owner, micros(Now())),
		func(ctx context.Context, tx queries) error {
			return tx.row(ctx, `SELECT fingerprint, owner, effect, status, body FROM requests WHERE team_id = $1 AND name = $2`, r.TeamID, r.Key).
				Scan(&first.Fingerprint, &first.Owner, &first.Effect, &first.Status, &first.Body)
		})
}

// UpdateRequest replaces the record of a request that owner is carrying out, or
// gives ErrStale.
func UpdateRequest(r *Request, owner string) Step {
	return func(ctx context.Context, tx queries) error {
		return swapped(tx.exec(ctx, `UPDATE requests SET owner = $4, effect = $5, status = $6, body = $7
			WHERE team_id = $1 AND name = $2 AND owner = $3`, r.TeamID, r.Key, owner, r.Owner, r.Effect, r.Status, r.Body))
	}
}

// NoteEffect belongs in the transaction by which a request takes effect. It reads
// the effect only when it is applied, so an earlier step may fill that in.
func NoteEffect(r *Request, effect any) Step {
	return statement(`UPDATE requests SET effect = $3 WHERE team_id = $1 AND name = $2`, r.TeamID, r.Key, asJSON{effect})
}

// UndoEffect lets the unanswered request that had this effect be carried out anew.
func UndoEffect(team string, effect any) Step {
	return statement(`UPDATE requests SET effect = '' WHERE team_id = $1 AND effect = $2 AND status = 0`, team, asJSON{effect})
}

// AbandonRequest frees a request's key, unless the request has had an effect.
func AbandonRequest(r *Request) Step {
	return statement(`DELETE FROM requests WHERE team_id = $1 AND name = $2 AND owner = $3 AND effect = ''`, r.TeamID, r.Key, r.Owner)
}

// ExpireRequests frees the keys that were first used before a time.
func ExpireRequests(before time.Time) Step {
	return statement(`DELETE FROM requests WHERE created_at < $1`, micros(before))
}
