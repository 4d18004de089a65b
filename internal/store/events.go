package store

import (
	"context"
	"slices"
	"strings"
	"time"
)

// QueuedEvent is an event that waits to be delivered.
type QueuedEvent struct {
	SandboxID string
	Version   int64
	Body      string
	// Attempts counts the claims on it.
	Attempts int
}

// QueueEvent makes an event due now.
func QueueEvent(e QueuedEvent) Step {
	return statement(`INSERT INTO events (sandbox_id, version, body, attempts, due_at, created_at) VALUES ($1, $2, $3, 0, $4, $4)`,
		e.SandboxID, e.Version, e.Body, micros(Now()))
}

// ClaimEvents gives up to limit due events, each the oldest of its sandbox. No other
// caller gets them before the lease ends.
func (s *Store) ClaimEvents(ctx context.Context, limit int, lease time.Duration) (claimed []QueuedEvent, err error) {
	now := Now()
	due, err := all(ctx, s, func(row scanner) (e QueuedEvent, err error) {
		err = row.Scan(&e.SandboxID, &e.Version, &e.Body, &e.Attempts)
		return e, err
	}, `SELECT sandbox_id, version, body, attempts FROM events WHERE due_at <= $1
		AND NOT EXISTS (SELECT 1 FROM events older WHERE older.sandbox_id = events.sandbox_id AND older.version < events.version)
		ORDER BY due_at LIMIT $2`, micros(now), limit)
	if err != nil || len(due) == 0 {
		return nil, err
	}
	// Instances that lock rows in one order cannot deadlock.
	slices.SortFunc(due, func(a, b QueuedEvent) int { return strings.Compare(a.SandboxID, b.SandboxID) })
	// The flush keeps a loss of power from undoing a change that a receiver was told of.
	err = s.write(ctx, func(tx queries) error {
		claimed = nil
		for _, e := range due {
			won, err := tx.exec(ctx, `UPDATE events SET attempts = attempts + 1, due_at = $4 WHERE sandbox_id = $1 AND version = $2 AND attempts = $3`,
				e.SandboxID, e.Version, e.Attempts, micros(now.Add(lease)))
			if err != nil {
				return err
			}
			if e.Attempts++; won > 0 {
				claimed = append(claimed, e)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return claimed, nil
}

// ForgetEvent removes an event that was delivered.
func ForgetEvent(e QueuedEvent) Step {
	return statement(`DELETE FROM events WHERE sandbox_id = $1 AND version = $2`, e.SandboxID, e.Version)
}

// PostponeEvent puts off an event along with those behind it, which every claim
// would otherwise have to pass over.
func PostponeEvent(e QueuedEvent, until time.Time) Step {
	return statement(`UPDATE events SET due_at = $2 WHERE sandbox_id = $1`, e.SandboxID, micros(until))
}

// TrimEvents drops the events from before a time, and all but the newest few.
func (s *Store) TrimEvents(ctx context.Context, before time.Time, keep int) (dropped int64, err error) {
	err = s.Apply(ctx, func(ctx context.Context, tx queries) error {
		dropped, err = tx.exec(ctx, `DELETE FROM events WHERE created_at < $1
			OR created_at <= (SELECT created_at FROM events ORDER BY created_at DESC LIMIT 1 OFFSET $2)`, micros(before), keep)
		return err
	})
	return dropped, err
}

// CountEvents counts the events that wait.
func (s *Store) CountEvents(ctx context.Context) (count int, err error) {
	err = s.row(ctx, `SELECT count(*) FROM events`).Scan(&count)
	return count, err
}
