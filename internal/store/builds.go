package store

import (
	"context"
	"time"

	"hutch/internal/sandbox"
)

// The columns of builds b.
const buildColumns = `b.id, b.template_id, b.status, b.image, b.state_id, b.sandbox_id, b.spec, b.created_at`

func scanBuild(row scanner) (*sandbox.Build, error) {
	var b sandbox.Build
	return &b, row.Scan(&b.ID, &b.TemplateID, &b.Status, &b.Source.Image, textAt(&b.Source.State),
		&b.SandboxID, jsonAt(&b.BuildSpec), timeAt(&b.CreatedAt))
}

// Build finds a build by its id.
func (s *Store) Build(ctx context.Context, id string) (*sandbox.Build, error) {
	b, err := scanBuild(s.row(ctx, `SELECT `+buildColumns+` FROM builds b WHERE b.id = $1`, id))
	return b, explain(err, sandbox.ErrNotFound, "build %q was not found", id)
}

// FindBuilds lists those of a template's builds that a filter selects, newest first.
func (s *Store) FindBuilds(ctx context.Context, template string, filter sandbox.BuildFilter, page sandbox.Page) ([]*sandbox.Build, string, error) {
	l := &listing{selection: `SELECT ` + buildColumns + ` FROM builds b`, time: "b.created_at", key: "b.id"}
	l.where(`b.template_id = ?`, template)
	whereAny(l, `b.status IN (?)`, filter.Statuses)
	whereAny(l, `EXISTS (SELECT 1 FROM tags WHERE build_id = b.id AND tag IN (?))`, filter.Tags)
	return listPage(ctx, s, l, page, scanBuild, func(b *sandbox.Build) (time.Time, string) { return b.CreatedAt, b.ID })
}

// InsertBuild records a build and sets its time. If it is ready, its tags move to it.
func (s *Store) InsertBuild(ctx context.Context, b *sandbox.Build) error {
	return s.write(ctx, func(tx queries) error { return tx.insertBuild(ctx, b) })
}

func (q queries) insertBuild(ctx context.Context, b *sandbox.Build) error {
	b.CreatedAt = Now()
	_, err := q.exec(ctx, `INSERT INTO builds (id, template_id, status, image, state_id, sandbox_id, spec, created_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		b.ID, b.TemplateID, b.Status, b.Source.Image, orNull(b.Source.State), b.SandboxID, asJSON{b.BuildSpec}, micros(b.CreatedAt))
	if err != nil || b.Status != sandbox.BuildReady {
		return err
	}
	return q.moveTags(ctx, b, b.Tags)
}

// UpdateBuild replaces a build if its status is still from, and otherwise gives
// sandbox.ErrConflict. If the build is now ready, its tags move to it.
func (s *Store) UpdateBuild(ctx context.Context, b *sandbox.Build, from sandbox.BuildStatus) error {
	return s.write(ctx, func(tx queries) error {
		changed, err := tx.exec(ctx, `UPDATE builds SET status = $3, image = $4, state_id = $5, spec = $6 WHERE id = $1 AND status = $2`,
			b.ID, from, b.Status, b.Source.Image, orNull(b.Source.State), asJSON{b.BuildSpec})
		if err == nil && changed == 0 {
			return sandbox.Errorf(sandbox.ErrConflict, "build %q is no longer %s", b.ID, from)
		}
		if err != nil || b.Status != sandbox.BuildReady {
			return err
		}
		return tx.moveTags(ctx, b, b.Tags)
	})
}

// DropOtherBuilds removes all of a template's builds but one.
func (s *Store) DropOtherBuilds(ctx context.Context, kept *sandbox.Build) error {
	_, err := s.exec(ctx, `DELETE FROM builds WHERE template_id = $1 AND id <> $2`, kept.TemplateID, kept.ID)
	return err
}

// DropUntaggedBuilds removes a team's finished builds that have no tag, other
// than snapshots, and counts them.
func (s *Store) DropUntaggedBuilds(ctx context.Context, team string) (int, error) {
	removed, err := s.exec(ctx, `DELETE FROM builds WHERE status IN ('ready', 'error') AND sandbox_id = ''
		AND template_id IN (SELECT id FROM templates WHERE team_id = $1) AND id NOT IN (SELECT build_id FROM tags)`, team)
	return int(removed), err
}
