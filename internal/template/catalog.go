package template

import (
	"context"
	"errors"
	"slices"

	"hutch/internal/sandbox"
)

// Find finds a template that the team may use, which must have the reference's
// tag if it names one. A built-in template exists before its first use.
func (s *Service) Find(ctx context.Context, team, reference string) (*sandbox.Template, error) {
	ref, err := sandbox.ParseRef(reference)
	if err != nil {
		return nil, err
	}
	var t *sandbox.Template
	if ref.Tag == "" {
		t, err = s.Store.FindTemplate(ctx, team, ref)
	} else {
		t, _, err = s.Store.Resolve(ctx, team, ref)
	}
	if errors.Is(err, sandbox.ErrNotFound) && meansBuiltin(ref) {
		return s.Store.EnsureTemplate(ctx, "", ref.Name)
	}
	return t, err
}

// Own finds a template that the team may change.
func (s *Service) Own(ctx context.Context, team, reference string) (*sandbox.Template, error) {
	t, err := s.Find(ctx, team, reference)
	if err == nil && t.TeamID != team {
		err = sandbox.Errorf(sandbox.ErrForbidden, "template %q is not this team's own", reference)
	}
	return t, err
}

// List lists the team's templates, newest first.
func (s *Service) List(ctx context.Context, team string, page sandbox.Page) ([]*sandbox.TemplateSummary, string, error) {
	return s.Store.TemplateSummaries(ctx, team, page)
}

// Builds lists a template's builds, newest first.
func (s *Service) Builds(ctx context.Context, t *sandbox.Template, filter sandbox.BuildFilter, page sandbox.Page) ([]sandbox.TaggedBuild, string, error) {
	builds, next, err := s.Store.FindBuilds(ctx, t.ID, filter, page)
	if err != nil {
		return nil, "", err
	}
	tags, err := s.Store.Tags(ctx, t.ID)
	byBuild := map[string][]string{}
	for _, tag := range tags {
		byBuild[tag.BuildID] = append(byBuild[tag.BuildID], tag.Name)
	}
	tagged := make([]sandbox.TaggedBuild, len(builds))
	for i, b := range builds {
		tagged[i] = sandbox.TaggedBuild{Build: b, CurrentTags: byBuild[b.ID]}
	}
	return tagged, next, err
}

// Describe sums up a template that the team may use.
func (s *Service) Describe(ctx context.Context, team, reference string) (*sandbox.TemplateDetail, error) {
	t, err := s.Find(ctx, team, reference)
	if err != nil {
		return nil, err
	}
	builds, _, err := s.Builds(ctx, t, sandbox.BuildFilter{}, sandbox.Page{})
	detail := &sandbox.TemplateDetail{Template: t, Status: sandbox.BuildWaiting, BuildCount: len(builds), UpdatedAt: t.CreatedAt}
	for _, b := range slices.Backward(builds) {
		switch detail.UpdatedAt = b.CreatedAt; {
		case slices.Contains(b.CurrentTags, sandbox.DefaultTag):
			detail.Default, detail.Status = &b, b.Status
		case slices.Contains(b.Tags, sandbox.DefaultTag):
			detail.Status = b.Status
		}
	}
	return detail, err
}

// Resources gives the size of the sandboxes that are created from a reference.
func (s *Service) Resources(ctx context.Context, team, reference string) (sandbox.Resources, error) {
	ref, err := sandbox.ParseRef(reference)
	if err != nil {
		return sandbox.Resources{}, err
	}
	_, b, err := s.Store.Resolve(ctx, team, ref)
	if errors.Is(err, sandbox.ErrNotFound) && meansBuiltin(ref) {
		return sandbox.DefaultResources, nil
	} else if err != nil {
		return sandbox.Resources{}, err
	}
	return b.Resources, nil
}

// Delete deletes a template. A reference with a tag is how a snapshot is named,
// so it spares what the template's other tags name.
func (s *Service) Delete(ctx context.Context, team, reference string) error {
	if ref, _ := sandbox.ParseRef(reference); ref.Tag != "" {
		if _, err := s.Own(ctx, team, reference); err != nil {
			return err
		}
		_, b, err := s.Store.Resolve(ctx, team, ref)
		if err != nil {
			return err
		}
		if deleted, err := s.Store.DeleteTag(ctx, b, ref.Tag); err != nil || deleted {
			s.Control.CollectSoon()
			return err
		}
	}
	return s.Control.DeleteTemplate(ctx, team, reference)
}

// Publish says whether other teams may use a template.
func (s *Service) Publish(ctx context.Context, t *sandbox.Template, public bool) error {
	return s.Store.SetPublic(ctx, t.ID, public)
}
