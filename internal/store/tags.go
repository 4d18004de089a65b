package store

import (
	"context"

	"hutch/internal/sandbox"
)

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

// moveTags points the tags, or the default tag if there are none, at a build.
func (q queries) moveTags(ctx context.Context, b *sandbox.Build, tags []string) error {
	if len(tags) == 0 {
		tags = []string{sandbox.DefaultTag}
	}
	for _, tag := range tags {
		_, err := q.exec(ctx, `INSERT INTO tags (template_id, tag, build_id, created_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (template_id, tag) DO UPDATE SET build_id = excluded.build_id, created_at = excluded.created_at`,
			b.TemplateID, tag, b.ID, micros(Now()))
		if err != nil {
			return err
		}
	}
	return nil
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

// DeleteTag removes a tag from a build, or all of them if it is the build's id, and
// then the build if it has no other. It does nothing, and gives false, if the
// template would be left with no tag.
func (s *Store) DeleteTag(ctx context.Context, b *sandbox.Build, tag string) (deleted bool, err error) {
	err = s.write(ctx, func(tx queries) error {
		// With the template locked, two deletions cannot each count on the other's tag.
		if _, err := tx.exec(ctx, `UPDATE templates SET public = public WHERE id = $1`, b.TemplateID); err != nil {
			return err
		}
		const others = `SELECT EXISTS (SELECT 1 FROM tags WHERE template_id = $1 AND tag <> $2 AND build_id <> $2)`
		if err := tx.row(ctx, others, b.TemplateID, tag).Scan(&deleted); err != nil || !deleted {
			return err
		}
		if _, err := tx.exec(ctx, `DELETE FROM tags WHERE build_id = $1 AND (tag = $2 OR build_id = $2)`, b.ID, tag); err != nil {
			return err
		}
		_, err := tx.exec(ctx, `DELETE FROM builds WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM tags WHERE build_id = $1)`, b.ID)
		return err
	})
	return deleted, err
}
