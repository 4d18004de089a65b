package store

import (
	"context"
	"errors"
	"time"

	"hutch/internal/sandbox"
)

const unusedState = `NOT EXISTS (SELECT 1 FROM sandboxes WHERE saved_state = states.id)
	AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE pending_state = states.id)
	AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE origin_state = states.id)
	AND NOT EXISTS (SELECT 1 FROM builds WHERE state_id = states.id)
	AND NOT EXISTS (SELECT 1 FROM holds WHERE state_id = states.id)`

// States lists the states that were asked for and may still be needed.
func (s *Store) States(ctx context.Context) ([]string, error) {
	return all(ctx, s, scanString, `SELECT id FROM states`)
}

// UnusedStates lists the states that nothing refers to.
func (s *Store) UnusedStates(ctx context.Context) ([]string, error) {
	return all(ctx, s, scanString, `SELECT id FROM states WHERE `+unusedState)
}

// NeedCPU notes the CPU level that restoring a state's memory needs.
func NeedCPU(state, level string) Step {
	if level == "" {
		return nil
	}
	return statement(`UPDATE states SET cpu_level = $2 WHERE id = $1`, state, level)
}

// NeededCPU gives what NeedCPU noted, if anything.
func (s *Store) NeededCPU(ctx context.Context, state string) (string, error) {
	return scanString(s.row(ctx, `SELECT COALESCE(max(cpu_level), '') FROM states WHERE id = $1`, state))
}

// DropState removes the record of a state if nothing refers to it, after which
// nothing can. It reports whether it did so. Like Apply, it does not wait for the disk.
func (s *Store) DropState(ctx context.Context, id string) (bool, error) {
	err := s.Apply(ctx, func(ctx context.Context, tx queries) error {
		return found(tx.exec(ctx, `DELETE FROM states WHERE id = $1 AND `+unusedState, id))
	})
	if errors.Is(err, sandbox.ErrNotFound) || errors.Is(err, errReference) {
		return false, nil
	}
	return err == nil, err
}

// UsedImages lists the images that some record refers to.
func (s *Store) UsedImages(ctx context.Context) ([]string, error) {
	return all(ctx, s, scanString, `SELECT image FROM builds WHERE image <> ''
		UNION SELECT image FROM holds WHERE image <> ''
		UNION SELECT origin_image FROM sandboxes WHERE phase <> 'paused' AND origin_image <> ''`)
}

// Hold keeps an image or a state from being collected, in place of what the holder
// held before.
func Hold(holder string, source sandbox.Source) Step {
	return statement(`INSERT INTO holds (holder, image, state_id, used_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (holder) DO UPDATE SET image = excluded.image, state_id = excluded.state_id, used_at = excluded.used_at`,
		holder, source.Image, orNull(source.State), micros(Now()))
}

// Hold applies the step of that name, durably.
func (s *Store) Hold(ctx context.Context, holder string, source sandbox.Source) error {
	return s.write(ctx, func(tx queries) error { return Hold(holder, source)(ctx, tx) })
}

// Held gives what a holder holds, and marks it as used now.
func (s *Store) Held(ctx context.Context, holder string) (source sandbox.Source, err error) {
	err = s.Apply(ctx, func(ctx context.Context, tx queries) error {
		return tx.row(ctx, `UPDATE holds SET used_at = $2 WHERE holder = $1 RETURNING image, state_id`, holder, micros(Now())).
			Scan(&source.Image, textAt(&source.State))
	})
	return source, err
}

// Release ends the holds whose holder has the prefix and that were last used no
// later than unusedSince.
func (s *Store) Release(ctx context.Context, prefix string, unusedSince time.Time) error {
	_, err := s.exec(ctx, `DELETE FROM holds WHERE substr(holder, 1, length($1)) = $1 AND used_at <= $2`, prefix, micros(unusedSince))
	return err
}
