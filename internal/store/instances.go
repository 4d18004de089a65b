package store

import "context"

// Instance is a control instance that is taken to be alive.
type Instance struct {
	ID string
	// Beat rises for as long as it lives.
	Beat int64
	// SilentNodes are those that it would give up.
	SilentNodes []string
}

// Beat records that an instance is alive.
func Beat(i Instance) Step {
	return statement(`INSERT INTO instances (id, beat, silent_nodes) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET beat = excluded.beat, silent_nodes = excluded.silent_nodes`, i.ID, i.Beat, asJSON{i.SilentNodes})
}

// Bury removes an instance, unless it has given a later beat.
func Bury(i Instance) Step {
	return statement(`DELETE FROM instances WHERE id = $1 AND beat <= $2`, i.ID, i.Beat)
}

// Instances lists the instances that are taken to be alive.
func (s *Store) Instances(ctx context.Context) ([]Instance, error) {
	return all(ctx, s, func(row scanner) (i Instance, err error) {
		err = row.Scan(&i.ID, &i.Beat, jsonAt(&i.SilentNodes))
		return i, err
	}, `SELECT id, beat, silent_nodes FROM instances`)
}

// IsAlive reports whether an instance is taken to be alive.
func (s *Store) IsAlive(ctx context.Context, instance string) (alive bool, err error) {
	err = s.row(ctx, `SELECT EXISTS (SELECT 1 FROM instances WHERE id = $1)`, instance).Scan(&alive)
	return alive, err
}
