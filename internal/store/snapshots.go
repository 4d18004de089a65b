package store

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"hutch/internal/sandbox"
)

// AddSnapshot makes a saved state of a sandbox into a build of its team's
// template ref.Name, or of a new template if that is empty. It fills in snapshot.
func AddSnapshot(sb *sandbox.Sandbox, state string, ref sandbox.Ref, snapshot *sandbox.Snapshot) Step {
	return func(ctx context.Context, tx queries) error {
		t, err := tx.ensureTemplate(ctx, sb.TeamID, ref.Name)
		if err != nil {
			return err
		}
		b := &sandbox.Build{
			ID: uuid.NewString(), TemplateID: t.ID, Status: sandbox.BuildReady,
			Source: sandbox.Source{State: state}, SandboxID: sb.ID,
			Resources: sb.Resources, Defaults: sb.Defaults, Tags: []string{ref.TagOrDefault()},
		}
		b.Defaults.Env = sb.Environment()
		err = tx.insertBuild(ctx, b)
		*snapshot = sandbox.Snapshot{Template: *t, Tag: b.Tags[0], BuildID: b.ID, SandboxID: sb.ID, CreatedAt: b.CreatedAt}
		return err
	}
}

// Snapshots lists a team's snapshots, newest first.
func (s *Store) Snapshots(ctx context.Context, team string, filter sandbox.SnapshotFilter, page sandbox.Page) ([]*sandbox.Snapshot, string, error) {
	l := &listing{
		selection: `SELECT ` + templateColumns + `, tags.tag, b.id, b.sandbox_id, b.created_at` + fromTemplates +
			`JOIN tags ON tags.template_id = t.id JOIN builds b ON b.id = tags.build_id`,
		time: "b.created_at", key: "b.id || tags.tag",
	}
	l.where(`t.team_id = ? AND b.sandbox_id <> ''`, team)
	if filter.SandboxID != "" {
		l.where(`b.sandbox_id = ?`, filter.SandboxID)
	}
	if filter.Name != "" {
		ref, err := s.whereTemplate(ctx, l, "t.id", team, filter.Name)
		if err != nil {
			return nil, "", err
		}
		if ref.Tag != "" {
			l.where(`tags.tag = ?`, ref.Tag)
		}
	}
	return listPage(ctx, s, l, page, scanSnapshot,
		func(sn *sandbox.Snapshot) (time.Time, string) { return sn.CreatedAt, sn.BuildID + sn.Tag })
}

func scanSnapshot(row scanner) (*sandbox.Snapshot, error) {
	var sn sandbox.Snapshot
	return &sn, row.Scan(append(templateFields(&sn.Template), &sn.Tag, &sn.BuildID, &sn.SandboxID, timeAt(&sn.CreatedAt))...)
}

// whereTemplate narrows a listing to the template that a reference means, which
// is to nothing if there is no such template.
func (s *Store) whereTemplate(ctx context.Context, l *listing, column, team, reference string) (sandbox.Ref, error) {
	var id string
	ref, err := sandbox.ParseRef(reference)
	if err == nil {
		t, err := s.FindTemplate(ctx, team, ref)
		if err == nil {
			id = t.ID
		} else if !errors.Is(err, sandbox.ErrNotFound) {
			return ref, err
		}
	}
	l.where(column+` = ?`, id)
	return ref, nil
}
