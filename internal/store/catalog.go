package store

import (
	"context"
	"time"

	"hutch/internal/sandbox"
)

// TemplateSummaries lists a team's templates, newest first. One whose builds are
// all snapshots is left out.
func (s *Store) TemplateSummaries(ctx context.Context, team string, page sandbox.Page) ([]*sandbox.TemplateSummary, string, error) {
	l := &listing{
		selection: `SELECT ` + templateColumns + `, b.id, b.status, b.spec,
			(SELECT count(*) FROM builds WHERE template_id = t.id), (SELECT max(created_at) FROM builds WHERE template_id = t.id)` +
			fromTemplates + `JOIN builds b ON b.id = COALESCE(
				(SELECT build_id FROM tags WHERE template_id = t.id AND tag = '` + sandbox.DefaultTag + `'),
				(SELECT id FROM builds WHERE template_id = t.id ORDER BY created_at DESC LIMIT 1))`,
		time: "t.created_at", key: "t.id",
	}
	l.where(`t.team_id = ? AND EXISTS (SELECT 1 FROM builds WHERE template_id = t.id AND sandbox_id = '')`, team)
	return listPage(ctx, s, l, page, func(row scanner) (*sandbox.TemplateSummary, error) {
		var t sandbox.TemplateSummary
		return &t, row.Scan(append(templateFields(&t.Template),
			&t.Build.ID, &t.Build.Status, jsonAt(&t.Build.BuildSpec), &t.BuildCount, timeAt(&t.UpdatedAt))...)
	}, func(t *sandbox.TemplateSummary) (time.Time, string) { return t.CreatedAt, t.ID })
}

// SetPublic says whether other teams may use a template.
func (s *Store) SetPublic(ctx context.Context, template string, public bool) error {
	return found(s.exec(ctx, `UPDATE templates SET public = $2 WHERE id = $1`, template, public))
}

// Tags lists a template's tags by name.
func (s *Store) Tags(ctx context.Context, template string) ([]sandbox.Tag, error) {
	return all(ctx, s, func(row scanner) (tag sandbox.Tag, err error) {
		err = row.Scan(&tag.Name, &tag.BuildID, timeAt(&tag.CreatedAt))
		return tag, err
	}, `SELECT tag, build_id, created_at FROM tags WHERE template_id = $1 ORDER BY tag`, template)
}

// MoveTags points tags at a build.
func (s *Store) MoveTags(ctx context.Context, b *sandbox.Build, tags []string) error {
	return s.write(ctx, func(tx queries) error { return tx.moveTags(ctx, b, tags) })
}

// RemoveTags removes those of the tags that the template has.
func (s *Store) RemoveTags(ctx context.Context, template string, tags []string) error {
	return s.write(ctx, func(tx queries) error {
		for _, tag := range tags {
			if _, err := tx.exec(ctx, `DELETE FROM tags WHERE template_id = $1 AND tag = $2`, template, tag); err != nil {
				return err
			}
		}
		return nil
	})
}
