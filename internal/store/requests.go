package store

import (
	"context"
	"time"

	"hutch/internal/sandbox"
)

// Request is the record of a request that came with an idempotency key.
type Request struct {
	TeamID      string
	Key         string
	Fingerprint string
	// Owner names the attempt that is carrying it out, if any.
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
		func(ctx context.Context, tx queries) error {
			// The update changes nothing, but gives the row that was in the way before another can delete it.
			return tx.row(ctx, `INSERT INTO requests (team_id, name, fingerprint, owner, effect, status, created_at)
				VALUES ($1, $2, $3, $4, '', 0, $5) ON CONFLICT (team_id, name) DO UPDATE SET status = requests.status
				RETURNING fingerprint, owner, effect, status, body`, r.TeamID, r.Key, r.Fingerprint, r.Owner, micros(Now())).
				Scan(&first.Fingerprint, &first.Owner, &first.Effect, &first.Status, &first.Body)
		})
}

// ClaimRequest gives an unanswered request to another owner, if it is still r.Owner's.
func ClaimRequest(r *Request, owner string) Step {
	return statement(`UPDATE requests SET owner = $4 WHERE team_id = $1 AND name = $2 AND owner = $3 AND status = 0`,
		r.TeamID, r.Key, r.Owner, owner)
}

// AnswerRequest keeps a request's reply, if it is still r.Owner's.
func AnswerRequest(r *Request) Step {
	return statement(`UPDATE requests SET status = $4, body = $5 WHERE team_id = $1 AND name = $2 AND owner = $3`,
		r.TeamID, r.Key, r.Owner, r.Status, r.Body)
}

// NoteEffect belongs in the transaction by which a request takes effect, and fails
// that if the request has passed to another owner. It reads the effect only when
// it is applied, so an earlier step may fill that in.
func NoteEffect(r *Request, effect any) Step {
	return func(ctx context.Context, tx queries) error {
		changed, err := tx.exec(ctx, `UPDATE requests SET effect = $4 WHERE team_id = $1 AND name = $2 AND owner = $3`,
			r.TeamID, r.Key, r.Owner, asJSON{effect})
		if err == nil && changed == 0 {
			return sandbox.ErrKeyInProgress
		}
		return err
	}
}

// UndoEffect lets the unanswered request that had this effect be carried out anew.
func UndoEffect(team string, effect any) Step {
	return statement(`UPDATE requests SET effect = '' WHERE team_id = $1 AND effect = $2 AND status = 0`, team, asJSON{effect})
}

// AbandonRequest frees a request's key or, if the request has had an effect,
// leaves it without an owner.
func AbandonRequest(r *Request) Step {
	return func(ctx context.Context, tx queries) error {
		_, err := tx.exec(ctx, `DELETE FROM requests WHERE team_id = $1 AND name = $2 AND owner = $3 AND effect = ''`, r.TeamID, r.Key, r.Owner)
		if err != nil {
			return err
		}
		return ClaimRequest(r, "")(ctx, tx)
	}
}

// ExpireRequests frees the keys that were first used before a time.
func ExpireRequests(before time.Time) Step {
	return statement(`DELETE FROM requests WHERE created_at < $1`, micros(before))
}
