package store

import (
	"context"
	"errors"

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

// The columns of builds b.
const buildColumns = `b.id, b.template_id, b.status, b.image, b.state_id, b.sandbox_id, b.spec, b.created_at`

func scanBuild(row scanner) (*sandbox.Build, error) {
	var b sandbox.Build
	return &b, row.Scan(&b.ID, &b.TemplateID, &b.Status, &b.Source.Image, textAt(&b.Source.State),
		&b.SandboxID, jsonAt(&b.BuildSpec), timeAt(&b.CreatedAt))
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

// Build finds a build by its id.
func (s *Store) Build(ctx context.Context, id string) (*sandbox.Build, error) {
	b, err := scanBuild(s.row(ctx, `SELECT `+buildColumns+` FROM builds b WHERE b.id = $1`, id))
	return b, explain(err, sandbox.ErrNotFound, "build %q was not found", id)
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
