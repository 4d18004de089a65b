package template

import (
	"context"
	"errors"
	"slices"
	"strings"

	"hutch/internal/sandbox"
)

const maxTags = 100

// parseTags returns tags in lower case and without repeats.
func parseTags(tags []string) ([]string, error) {
	if len(tags) == 0 || len(tags) > maxTags {
		return nil, invalid("give from 1 to %d tags", maxTags)
	}
	var parsed []string
	for _, tag := range tags {
		// Clients may write name:tag.
		text := tag
		if !strings.Contains(tag, ":") {
			text = "name:" + tag
		}
		ref, err := sandbox.ParseRef(text)
		if err != nil {
			return nil, invalid("%.200q is not a tag: use up to 128 letters, digits, '.', '-' and '_'", tag)
		}
		if !slices.Contains(parsed, ref.Tag) {
			parsed = append(parsed, ref.Tag)
		}
	}
	return parsed, nil
}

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
	_, isBuiltin := findBuiltin(ref.Name)
	if errors.Is(err, sandbox.ErrNotFound) && isBuiltin && ref.Team == "" && ref.TagOrDefault() == sandbox.DefaultTag {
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
func (s *Service) Builds(ctx context.Context, t *sandbox.Template, page sandbox.Page) ([]*sandbox.Build, string, error) {
	return s.Store.Builds(ctx, t.ID, page)
}

// Publish says whether other teams may use a template.
func (s *Service) Publish(ctx context.Context, t *sandbox.Template, public bool) error {
	return s.Store.SetPublic(ctx, t.ID, public)
}

// Tags lists the tags of a template that the team may use.
func (s *Service) Tags(ctx context.Context, team, reference string) ([]sandbox.Tag, error) {
	t, err := s.Find(ctx, team, reference)
	if err != nil {
		return nil, err
	}
	return s.Store.Tags(ctx, t.ID)
}

// AssignTags moves tags to the build that target means, and returns both.
func (s *Service) AssignTags(ctx context.Context, team, target string, tags []string) (*sandbox.Build, []string, error) {
	ref, err := sandbox.ParseRef(target)
	if err != nil {
		return nil, nil, err
	}
	if tags, err = parseTags(tags); err != nil {
		return nil, nil, err
	}
	if _, err := s.Own(ctx, team, target); err != nil {
		return nil, nil, err
	}
	_, b, err := s.Store.Resolve(ctx, team, ref)
	if err != nil {
		return nil, nil, err
	}
	return b, tags, s.Store.MoveTags(ctx, b, tags)
}

// RemoveTags removes tags. Their builds stay, and can be named by id.
func (s *Service) RemoveTags(ctx context.Context, team, name string, tags []string) error {
	tags, err := parseTags(tags)
	switch {
	case err != nil:
		return err
	case strings.Contains(name, ":"):
		return invalid("name the template without a tag, and list the tags to remove apart")
	case slices.Contains(tags, sandbox.DefaultTag):
		return invalid("the tag %q cannot be removed", sandbox.DefaultTag)
	}
	t, err := s.Own(ctx, team, name)
	if err != nil {
		return err
	}
	return s.Store.RemoveTags(ctx, t.ID, tags)
}
