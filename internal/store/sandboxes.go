package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"hutch/internal/sandbox"
)

// ErrStale means that a sandbox changed since it was read.
var ErrStale = sandbox.Errorf(sandbox.ErrConflict, "the sandbox was changed by another request")

// The first of these are fixed for a sandbox's life. In statements, each is
// numbered by its place in the two lists.
const (
	fixedColumns    = `id, team_id, template_id, hidden`
	changingColumns = `version, owner, phase, suspension, node_id, former_nodes, run, started_at, deadline, paused_at,
		origin_image, origin_state, origin_reboot, saved_state, saved_memory, pending_state, pending_memory, listed_as, spec`
	selectSandboxes = `SELECT ` + fixedColumns + `, ` + changingColumns + ` FROM sandboxes `
)

func changingValues(sb *sandbox.Sandbox) []any {
	listedAs := sb.State()
	if sb.Hidden {
		listedAs = ""
	}
	return []any{
		sb.Version, sb.Owner, sb.Phase, sb.Suspension, sb.NodeID, asJSON{sb.FormerNodes}, sb.Run,
		micros(sb.StartedAt), micros(sb.Deadline), micros(sb.PausedAt),
		sb.Origin.Image, orNull(sb.Origin.State), sb.Origin.Reboot, orNull(sb.Saved.ID), sb.Saved.Memory,
		orNull(sb.Pending.ID), sb.Pending.Memory, listedAs, asJSON{sb.Spec},
	}
}

func scanSandbox(row scanner) (*sandbox.Sandbox, error) {
	var sb sandbox.Sandbox
	return &sb, row.Scan(&sb.ID, &sb.TeamID, textAt(&sb.TemplateID), &sb.Hidden,
		&sb.Version, &sb.Owner, &sb.Phase, &sb.Suspension, &sb.NodeID, jsonAt(&sb.FormerNodes), &sb.Run,
		timeAt(&sb.StartedAt), timeAt(&sb.Deadline), timeAt(&sb.PausedAt),
		&sb.Origin.Image, textAt(&sb.Origin.State), &sb.Origin.Reboot, textAt(&sb.Saved.ID), &sb.Saved.Memory,
		textAt(&sb.Pending.ID), &sb.Pending.Memory, new(string), jsonAt(&sb.Spec))
}

// Insert records a new sandbox.
func Insert(sb *sandbox.Sandbox) Step {
	return func(ctx context.Context, tx queries) error {
		_, err := tx.exec(ctx, `INSERT INTO sandboxes (`+fixedColumns+`, `+changingColumns+`)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23)`,
			append([]any{sb.ID, sb.TeamID, orNull(sb.TemplateID), sb.Hidden}, changingValues(sb)...)...)
		for key, value := range sb.Metadata {
			if err == nil {
				_, err = tx.exec(ctx, `INSERT INTO labels (sandbox_id, label) VALUES ($1, $2)`, sb.ID, label(sb.TeamID, key, value))
			}
		}
		for _, m := range sb.Mounts {
			if err == nil {
				_, err = tx.exec(ctx, `INSERT INTO mounts (sandbox_id, volume_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, sb.ID, m.VolumeID)
			}
		}
		if errors.Is(err, errReference) {
			return sandbox.Errorf(sandbox.ErrNotFound, "the sandbox's template or one of its volumes was just deleted")
		}
		return err
	}
}

func label(team, key, value string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s%s", team, len(key), key, value))
	return hex.EncodeToString(sum[:16])
}

// Swap replaces a sandbox's record by its next version, or gives ErrStale. It
// records a pending state too.
func Swap(next *sandbox.Sandbox) Step {
	return func(ctx context.Context, tx queries) error {
		if next.Pending.ID != "" {
			_, err := tx.exec(ctx, `INSERT INTO states (id) VALUES ($1) ON CONFLICT DO NOTHING`, next.Pending.ID)
			if err != nil {
				return err
			}
		}
		return swapped(tx.exec(ctx, `UPDATE sandboxes SET (`+changingColumns+`) =
			($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21) WHERE id = $1 AND version = $2`,
			append([]any{next.ID, next.Version - 1}, changingValues(next)...)...))
	}
}

// Delete removes a sandbox's record, or gives ErrStale.
func Delete(sb *sandbox.Sandbox) Step {
	return func(ctx context.Context, tx queries) error {
		return swapped(tx.exec(ctx, `DELETE FROM sandboxes WHERE id = $1 AND version = $2`, sb.ID, sb.Version))
	}
}

func swapped(changed int64, err error) error {
	if err == nil && changed == 0 {
		return ErrStale
	}
	return err
}

// Sandbox finds a sandbox of any team, in any phase.
func (s *Store) Sandbox(ctx context.Context, id string) (*sandbox.Sandbox, error) {
	sb, err := scanSandbox(s.row(ctx, selectSandboxes+`WHERE id = $1`, id))
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil, sandbox.NotFound(id)
	}
	return sb, err
}

// ActiveSandboxes lists a node's sandboxes that are not Paused.
func (s *Store) ActiveSandboxes(ctx context.Context, node string) ([]*sandbox.Sandbox, error) {
	return all(ctx, s, scanSandbox, selectSandboxes+`WHERE node_id = $1 AND phase <> 'paused'`, node)
}

// SandboxesInUse lists a team's sandboxes that are not Paused.
func (s *Store) SandboxesInUse(ctx context.Context, team string) ([]*sandbox.Sandbox, error) {
	return all(ctx, s, scanSandbox, selectSandboxes+`WHERE team_id = $1 AND phase <> 'paused'`, team)
}

// Brief is the part of a sandbox's record that says whether anything has changed.
type Brief struct {
	ID           string
	Version, Run int64
	Phase        sandbox.Phase
}

// ActiveBriefs is ActiveSandboxes in brief.
func (s *Store) ActiveBriefs(ctx context.Context, node string) ([]Brief, error) {
	return all(ctx, s, func(row scanner) (b Brief, err error) {
		err = row.Scan(&b.ID, &b.Version, &b.Run, &b.Phase)
		return b, err
	}, `SELECT id, version, run, phase FROM sandboxes WHERE node_id = $1 AND phase <> 'paused'`, node)
}

// StartedSince gives the ids of all teams' running sandboxes that started after a time.
func (s *Store) StartedSince(ctx context.Context, since time.Time) ([]string, error) {
	return all(ctx, s, scanString, `SELECT id FROM sandboxes WHERE listed_as = 'running' AND started_at > $1`, micros(since))
}

// Sandboxes lists what a team sees of its sandboxes, by their start.
func (s *Store) Sandboxes(ctx context.Context, team string, filter sandbox.Filter, page sandbox.Page) ([]*sandbox.Sandbox, string, error) {
	l := &listing{selection: selectSandboxes, time: "started_at", key: "id", oldestFirst: filter.OldestFirst}
	l.where(`team_id = ?`, team)
	if states := slices.Compact(slices.Clone(filter.States)); len(states) == 1 {
		l.where(`listed_as = ?`, states[0])
	}
	l.where(`listed_as <> ''`)
	if !filter.StartedAfter.IsZero() {
		l.where(`started_at >= ?`, micros(filter.StartedAfter))
	}
	if len(filter.Metadata) > maxFilterPairs {
		return nil, "", sandbox.Errorf(sandbox.ErrInvalid, "a metadata filter may have at most %d pairs", maxFilterPairs)
	}
	for key, value := range filter.Metadata {
		l.where(`id IN (SELECT sandbox_id FROM labels WHERE label = ?)`, label(team, key, value))
	}
	if filter.Template != "" {
		if _, err := s.whereTemplate(ctx, l, "template_id", team, filter.Template); err != nil {
			return nil, "", err
		}
	}
	return listPage(ctx, s, l, page, scanSandbox, func(sb *sandbox.Sandbox) (time.Time, string) { return sb.StartedAt, sb.ID })
}

const maxFilterPairs = 64

// CountRunning counts the sandboxes that a team's list shows as running.
func (s *Store) CountRunning(ctx context.Context, team string) (count int, err error) {
	err = s.row(ctx, `SELECT count(*) FROM sandboxes WHERE team_id = $1 AND listed_as = 'running'`, team).Scan(&count)
	return count, err
}

// MountedVolume gives the id of the team's volume that a mount names.
func (s *Store) MountedVolume(ctx context.Context, team string, m sandbox.Mount) (string, error) {
	id, err := scanString(s.row(ctx, `SELECT id FROM volumes WHERE team_id = $1 AND name = $2`, team, m.Name))
	if errors.Is(err, sandbox.ErrNotFound) {
		return "", sandbox.Errorf(sandbox.ErrInvalid, "volume %q was not found", m.Name)
	}
	return id, err
}

// Census counts all teams' sandboxes by what a list shows.
func (s *Store) Census(ctx context.Context) (map[sandbox.State]int, error) {
	var running, paused int
	err := s.row(ctx, `SELECT count(*) FILTER (WHERE listed_as = 'running'), count(*) FILTER (WHERE listed_as = 'paused') FROM sandboxes`).Scan(&running, &paused)
	return map[sandbox.State]int{sandbox.StateRunning: running, sandbox.StatePaused: paused}, err
}
