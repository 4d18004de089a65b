package store

import (
	"context"
	"strings"
	"time"

	"hutch/internal/sandbox"
)

// FindBuilds lists those of a template's builds that a filter selects, newest first.
func (s *Store) FindBuilds(ctx context.Context, template string, filter sandbox.BuildFilter, page sandbox.Page) ([]*sandbox.Build, string, error) {
	l := &listing{selection: `SELECT ` + buildColumns + ` FROM builds b`, time: "b.created_at", key: "b.id"}
	l.where(`b.template_id = ?`, template)
	if list, args := valueList(filter.Statuses); args != nil {
		l.where(`b.status IN `+list, args...)
	}
	if list, args := valueList(filter.Tags); args != nil {
		l.where(`EXISTS (SELECT 1 FROM tags WHERE build_id = b.id AND tag IN `+list+`)`, args...)
	}
	return listPage(ctx, s, l, page, scanBuild, func(b *sandbox.Build) (time.Time, string) { return b.CreatedAt, b.ID })
}

// valueList gives the right side of an IN, and its arguments.
func valueList[Text ~string](values []Text) (list string, args []any) {
	for _, value := range values {
		args = append(args, string(value))
	}
	return "(" + strings.TrimSuffix(strings.Repeat("?,", len(args)), ",") + ")", args
}

// DeleteTag removes a tag from a build, or all of them if it is the build's id, and
// then the build if it has no other. It does nothing, and gives false, if the
// template would be left with no tag.
func (s *Store) DeleteTag(ctx context.Context, b *sandbox.Build, tag string) (deleted bool, err error) {
	err = s.write(ctx, func(tx queries) error {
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
