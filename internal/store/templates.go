package store

import (
	"context"
	"errors"
	"time"

	"hutch/internal/sandbox"
)

// The columns of templates t, which need the join with their teams.
const (
	templateColumns = `t.id, t.team_id, teams.name, t.name, t.public, t.created_at`
	fromTemplates   = ` FROM templates t LEFT JOIN teams ON teams.id = t.team_id `
)

func templateFields(t *sandbox.Template) []any {
	return []any{&t.ID, textAt(&t.TeamID), textAt(&t.TeamName), textAt(&t.Name), &t.Public, timeAt(&t.CreatedAt)}
}

func scanTemplate(row scanner) (*sandbox.Template, error) {
	var t sandbox.Template
	return &t, row.Scan(templateFields(&t)...)
}

// EnsureTemplate returns the team's template of that name, made if need be. An
// empty team means a built-in template.
func (s *Store) EnsureTemplate(ctx context.Context, team, name string) (t *sandbox.Template, err error) {
	err = s.write(ctx, func(tx queries) error {
		t, err = tx.ensureTemplate(ctx, team, name)
		return err
	})
	return t, err
}

// ensureTemplate always makes a new template if the name is empty.
func (q queries) ensureTemplate(ctx context.Context, team, name string) (*sandbox.Template, error) {
	id := sandbox.NewID()
	_, err := q.exec(ctx, `INSERT INTO templates (id, team_id, name, public, created_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT DO NOTHING`, id, orNull(team), orNull(name), team == "", micros(Now()))
	if err != nil {
		return nil, err
	}
	return scanTemplate(q.row(ctx, `SELECT `+templateColumns+fromTemplates+
		`WHERE t.id = $1 OR t.name = $2 AND COALESCE(t.team_id, '') = $3`, id, name, team))
}

// FindTemplate finds the template that a reference means to a team, whatever its
// tag. A bare name means the team's own template before a built-in one. Another
// team's must be public, and named by id or with its team.
func (s *Store) FindTemplate(ctx context.Context, team string, ref sandbox.Ref) (*sandbox.Template, error) {
	const visible = `SELECT ` + templateColumns + fromTemplates + `WHERE (t.team_id = $1 OR t.team_id IS NULL OR t.public) AND `
	var row scanner
	if ref.Team == "" {
		row = s.row(ctx, visible+`(t.id = $2 OR t.name = $2 AND COALESCE(t.team_id, '') IN ($1, ''))
			ORDER BY t.id <> $2, t.team_id IS NULL LIMIT 1`, team, ref.Name)
	} else {
		row = s.row(ctx, visible+`t.name = $2 AND lower(teams.name) = $3`, team, ref.Name, ref.Team)
	}
	t, err := scanTemplate(row)
	return t, noTemplate(err, ref)
}

func noTemplate(err error, ref sandbox.Ref) error {
	return explain(err, sandbox.ErrNotFound, "template %q was not found", ref)
}

// Resolve finds the ready build that a reference means to a team.
func (s *Store) Resolve(ctx context.Context, team string, ref sandbox.Ref) (*sandbox.Template, *sandbox.Build, error) {
	t, err := s.FindTemplate(ctx, team, ref)
	if err != nil {
		return nil, nil, err
	}
	b, err := scanBuild(s.row(ctx, `SELECT `+buildColumns+` FROM builds b
		WHERE b.id = COALESCE((SELECT build_id FROM tags WHERE template_id = $1 AND tag = $2), $2)
		AND b.template_id = $1 AND b.status = 'ready'`, t.ID, ref.TagOrDefault()))
	return t, b, explain(err, sandbox.ErrNotFound, "template %q was not found: no finished build has the tag %q", ref, ref.TagOrDefault())
}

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

// DeleteTemplate removes a team's own template with all its builds, unless a
// sandbox uses it.
func (s *Store) DeleteTemplate(ctx context.Context, team string, ref sandbox.Ref) error {
	t, err := s.FindTemplate(ctx, team, ref)
	if err != nil {
		return err
	}
	if t.TeamID != team {
		return sandbox.Errorf(sandbox.ErrForbidden, "template %q is not this team's to delete", ref)
	}
	err = found(s.exec(ctx, `DELETE FROM templates WHERE id = $1`, t.ID))
	if errors.Is(err, errReference) {
		return sandbox.Errorf(sandbox.ErrInvalid, "template %q cannot be deleted while running or paused sandboxes use it", ref)
	}
	return noTemplate(err, ref)
}
