package store

import (
	"context"
	"errors"
	"time"

	"hutch/internal/sandbox"
)

const selectVolumes = `SELECT id, team_id, name, home, node_id, created_at FROM volumes `

func scanVolume(row scanner) (*sandbox.Volume, error) {
	var v sandbox.Volume
	return &v, row.Scan(&v.ID, &v.TeamID, &v.Name, &v.Home, &v.NodeID, timeAt(&v.CreatedAt))
}

const insertStrayVolume = `INSERT INTO stray_volumes (id, home, since) VALUES ($1, $2, $3)`

// BeginVolume records a volume as stray, before its node makes it.
func (s *Store) BeginVolume(ctx context.Context, v *sandbox.Volume) error {
	_, err := s.exec(ctx, insertStrayVolume, v.ID, v.Home, micros(Now()))
	return err
}

// FinishVolume gives a stray volume to its team, and sets its time.
func (s *Store) FinishVolume(ctx context.Context, v *sandbox.Volume) error {
	v.CreatedAt = Now()
	return s.write(ctx, func(tx queries) error {
		_, err := tx.exec(ctx, `INSERT INTO volumes (id, team_id, name, home, node_id, created_at) VALUES ($1, $2, $3, $4, $5, $6)`,
			v.ID, v.TeamID, v.Name, v.Home, v.NodeID, micros(v.CreatedAt))
		if errors.Is(err, errDuplicate) {
			return sandbox.Errorf(sandbox.ErrInvalid, "a volume named %q exists already", v.Name)
		}
		if err != nil {
			return err
		}
		return found(tx.exec(ctx, `DELETE FROM stray_volumes WHERE id = $1`, v.ID))
	})
}

// Volume finds a team's volume.
func (s *Store) Volume(ctx context.Context, team, id string) (*sandbox.Volume, error) {
	v, err := scanVolume(s.row(ctx, selectVolumes+`WHERE team_id = $1 AND id = $2`, team, id))
	return v, noVolume(err, id)
}

func noVolume(err error, id string) error {
	return explain(err, sandbox.ErrNotFound, "volume %q was not found", id)
}

// Volumes lists a team's volumes, oldest first.
func (s *Store) Volumes(ctx context.Context, team string) ([]*sandbox.Volume, error) {
	return all(ctx, s, scanVolume, selectVolumes+`WHERE team_id = $1 ORDER BY created_at, id`, team)
}

// DeleteVolume makes a volume stray, unless a sandbox mounts it.
func (s *Store) DeleteVolume(ctx context.Context, v *sandbox.Volume) error {
	err := s.write(ctx, func(tx queries) error {
		if err := found(tx.exec(ctx, `DELETE FROM volumes WHERE id = $1`, v.ID)); err != nil {
			return err
		}
		_, err := tx.exec(ctx, insertStrayVolume, v.ID, v.Home, 0)
		return err
	})
	return explain(noVolume(err, v.ID), errReference, "volume %q is in use: kill the running and paused sandboxes that mount it", v.Name)
}

// StrayVolumes lists the volumes that were deleted, or begun before a time and
// never finished. They have only an id and a home.
func (s *Store) StrayVolumes(ctx context.Context, before time.Time) ([]*sandbox.Volume, error) {
	return all(ctx, s, func(row scanner) (*sandbox.Volume, error) {
		var v sandbox.Volume
		return &v, row.Scan(&v.ID, &v.Home)
	}, `SELECT id, home FROM stray_volumes WHERE since < $1`, micros(before))
}

// VolumeUse says where a volume is.
type VolumeUse struct {
	Home, NodeID string
	// Mounted means that a run on that node may have it.
	Mounted bool
}

// othersMounting selects the sandboxes, other than $2, that may have volume $1 in a run.
const othersMounting = `SELECT 1 FROM mounts JOIN sandboxes ON sandboxes.id = sandbox_id
	WHERE volume_id = $1 AND sandbox_id <> $2 AND ` + hasRun

// VolumeUse finds a volume of any team. It disregards the run of the given sandbox.
func (s *Store) VolumeUse(ctx context.Context, id, except string) (use VolumeUse, err error) {
	err = s.row(ctx, `SELECT home, node_id, EXISTS (`+othersMounting+`) FROM volumes WHERE id = $1`, id, except).
		Scan(&use.Home, &use.NodeID, &use.Mounted)
	return use, noVolume(err, id)
}

// HandOverVolume gives a volume to a node, or ErrMisplaced if a run on another, not
// counting that of the given sandbox, may have it.
func HandOverVolume(id, node, except string) Step {
	return func(ctx context.Context, tx queries) error {
		// This locks the row, so the next statement sees every earlier hand-over's runs.
		if _, err := tx.exec(ctx, `UPDATE volumes SET node_id = $2 WHERE id = $1`, id, node); err != nil {
			return err
		}
		var elsewhere bool
		err := tx.row(ctx, `SELECT EXISTS (`+othersMounting+` AND node_id <> $3)`, id, except, node).Scan(&elsewhere)
		if elsewhere {
			return ErrMisplaced
		}
		return err
	}
}

// ForgetStrayVolume is for when its node has removed it.
func ForgetStrayVolume(id string) Step {
	return statement(`DELETE FROM stray_volumes WHERE id = $1`, id)
}

// VolumeNamesByHome gives the names of all teams' volumes, in order.
func (s *Store) VolumeNamesByHome(ctx context.Context) (map[string][]string, error) {
	return s.byHome(ctx, `SELECT home, name FROM volumes ORDER BY name`)
}

// MountingByHome gives the ids of the sandboxes that may have a volume in a run, in order.
func (s *Store) MountingByHome(ctx context.Context) (map[string][]string, error) {
	return s.byHome(ctx, `SELECT DISTINCT home, sandbox_id FROM mounts
		JOIN volumes ON volumes.id = volume_id JOIN sandboxes ON sandboxes.id = sandbox_id WHERE `+hasRun+` ORDER BY sandbox_id`)
}

func (s *Store) byHome(ctx context.Context, query string) (map[string][]string, error) {
	rows, err := all(ctx, s, func(row scanner) (pair [2]string, err error) {
		err = row.Scan(&pair[0], &pair[1])
		return pair, err
	}, query)
	grouped := map[string][]string{}
	for _, pair := range rows {
		grouped[pair[0]] = append(grouped[pair[0]], pair[1])
	}
	return grouped, err
}
