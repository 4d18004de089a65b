package store

import (
	"context"
	"errors"
	"time"

	"hutch/internal/sandbox"
)

// BackupLease is how long the holds of a backup last unless they are renewed.
const BackupLease = time.Hour

const backupHolders = "backup/"

// A Backup keeps what it copies from being collected meanwhile.
type Backup struct {
	live   *Store
	prefix string
}

// BeginBackup holds nothing yet.
func (s *Store) BeginBackup() *Backup {
	return &Backup{live: s, prefix: backupHolders + sandbox.NewID() + "/"}
}

// Holder names a hold that ends with the backup.
func (b *Backup) Holder(name string) string { return b.prefix + name }

// Renew extends the lease of the backup's holds.
func (b *Backup) Renew(ctx context.Context) error {
	return b.live.Apply(ctx, statement(`UPDATE holds SET used_at = $2 WHERE substr(holder, 1, length($1)) = $1`, b.prefix, micros(Now())))
}

// End releases the backup's holds.
func (b *Backup) End(ctx context.Context) error { return b.live.Release(ctx, b.prefix, Now()) }

// ExpireBackups releases the holds of backups whose server died.
func ExpireBackups(now time.Time) Step {
	return statement(`DELETE FROM holds WHERE substr(holder, 1, length($1)) = $1 AND used_at < $2`, backupHolders, micros(now.Add(-BackupLease)))
}

// lastingSources selects what paused sandboxes, snapshots and templates start from.
const lastingSources = `SELECT '' AS image, saved_state AS state_id FROM sandboxes WHERE phase = 'paused'
	UNION SELECT image, state_id FROM builds WHERE image <> '' OR state_id IS NOT NULL`

// unheldSources selects those of lastingSources that holder prefix $1 lacks, with
// the holder that each would have.
const unheldSources = `SELECT * FROM (SELECT $1 || image || '/' || COALESCE(state_id, '') AS holder, image, state_id FROM (` + lastingSources + `) lasting) named
	WHERE NOT EXISTS (SELECT 1 FROM holds WHERE holds.holder = named.holder)`

// CopyRecords fills an empty SQLite store with the live records, and holds what its
// paused sandboxes and its builds refer to. It gives ErrStale if some of that was
// deleted too soon, and may then be tried again with another store.
func (b *Backup) CopyRecords(ctx context.Context, to *Store) error {
	// Holding first leaves only what is made in the moment before the copy to chance.
	err := b.live.Apply(ctx, statement(`INSERT INTO holds (holder, image, state_id, used_at)
		SELECT holder, image, state_id, CAST($2 AS BIGINT) FROM (`+unheldSources+`) unheld`, b.prefix, micros(Now())))
	if err == nil {
		err = b.live.CopyTo(ctx, to)
	}
	var late []Step
	if err == nil {
		late, err = all(ctx, to, func(row scanner) (Step, error) {
			var holder string
			var source sandbox.Source
			err := row.Scan(&holder, &source.Image, textAt(&source.State))
			return Hold(holder, source), err
		}, unheldSources, b.prefix)
	}
	if err == nil {
		err = b.live.Apply(ctx, late...)
	}
	if errors.Is(err, errReference) {
		return ErrStale
	}
	return err
}

// The rest is for the copy, which no server uses.

// Unpaused lists the sandboxes of all nodes that are not Paused.
func (s *Store) Unpaused(ctx context.Context) ([]*sandbox.Sandbox, error) {
	return all(ctx, s, scanSandbox, selectSandboxes+`WHERE phase <> 'paused'`)
}

// Replace puts a paused record, with its state, in the place of an older one.
func Replace(old *sandbox.Sandbox, paused sandbox.Sandbox, cpuLevel string) Step {
	return func(ctx context.Context, tx queries) error {
		_, err := tx.exec(ctx, `INSERT INTO states (id, cpu_level) VALUES ($1, $2)
			ON CONFLICT (id) DO UPDATE SET cpu_level = excluded.cpu_level`, paused.Saved.ID, cpuLevel)
		if err != nil {
			return err
		}
		paused.Version = old.Version + 1
		return Swap(&paused)(ctx, tx)
	}
}

// DropVolume removes a volume's record, and the sandboxes that mount it.
func (s *Store) DropVolume(ctx context.Context, id string) error {
	return s.Apply(ctx,
		statement(`DELETE FROM sandboxes WHERE id IN (SELECT sandbox_id FROM mounts WHERE volume_id = $1)`, id),
		statement(`DELETE FROM volumes WHERE id = $1`, id))
}

// DropPassing removes what concerns only the processes that were running, and the
// cached steps of builds. Builds that were under way fail, for the given reason.
func (s *Store) DropPassing(ctx context.Context, reason string) error {
	building, err := all(ctx, s, scanBuild, `SELECT `+buildColumns+` FROM builds b WHERE status = $1`, sandbox.BuildBuilding)
	for _, b := range building {
		b.Status, b.Failure = sandbox.BuildFailed, reason
		err = errors.Join(err, s.UpdateBuild(ctx, b, sandbox.BuildBuilding))
	}
	return errors.Join(err, s.Apply(ctx,
		statement(`DELETE FROM holds`),
		statement(`DELETE FROM instances`),
		statement(`DELETE FROM nodes`),
		statement(`DELETE FROM stray_volumes`),
		statement(`DELETE FROM states WHERE `+unusedState)))
}

// VolumeIDs lists the volumes of all teams.
func (s *Store) VolumeIDs(ctx context.Context) ([]string, error) {
	return all(ctx, s, scanString, `SELECT id FROM volumes ORDER BY id`)
}

// MoveVolumes records that all volumes are now at one home.
func (s *Store) MoveVolumes(ctx context.Context, home string) error {
	_, err := s.exec(ctx, `UPDATE volumes SET home = $1, node_id = $1`, home)
	return err
}

// UserOf names a sandbox or a template that needs a state or an image.
func (s *Store) UserOf(ctx context.Context, key string) (string, error) {
	return scanString(s.row(ctx, `SELECT 'sandbox ' || id FROM sandboxes WHERE saved_state = $1
		UNION ALL SELECT 'template or snapshot ' || template_id FROM builds WHERE state_id = $1 OR image = $1`, key))
}

// Contents is how much users keep.
type Contents struct {
	Sandboxes int `json:"sandboxes"`
	// Templates includes snapshots.
	Templates int `json:"templates"`
	Volumes   int `json:"volumes"`
}

// Contents counts over all teams.
func (s *Store) Contents(ctx context.Context) (c Contents, err error) {
	err = s.row(ctx, `SELECT (SELECT count(*) FROM sandboxes), (SELECT count(*) FROM templates), (SELECT count(*) FROM volumes)`).
		Scan(&c.Sandboxes, &c.Templates, &c.Volumes)
	return c, err
}
