package template

import (
	"context"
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
