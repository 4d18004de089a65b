package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"hutch/internal/clock"
	"hutch/internal/gen/templatesapi"
	"hutch/internal/sandbox"
)

const buildInterval = 100 * time.Millisecond

// Templates gives the team's templates, newest first.
func (c *Client) Templates(ctx context.Context) ([]templatesapi.Template, error) {
	return fetch[[]templatesapi.Template](ctx, c, http.MethodGet, "/templates", nil)
}

// RemoveTemplate removes a template or a snapshot.
func (c *Client) RemoveTemplate(ctx context.Context, name string) error {
	return c.Call(ctx, http.MethodDelete, templatePath(name), nil, nil)
}

// Tags gives a template's tags.
func (c *Client) Tags(ctx context.Context, name string) ([]templatesapi.Tag, error) {
	return fetch[[]templatesapi.Tag](ctx, c, http.MethodGet, templatePath(name)+"/tags", nil)
}

// Tag moves tags to the build that target means.
func (c *Client) Tag(ctx context.Context, target string, tags []string) error {
	return c.Call(ctx, http.MethodPost, "/templates/tags", templatesapi.Assignment{Target: target, Tags: tags}, nil)
}

// Prune removes the team's cached steps, and its builds that have no tag.
func (c *Client) Prune(ctx context.Context) (templatesapi.Pruned, error) {
	return fetch[templatesapi.Pruned](ctx, c, http.MethodPost, "/templates/prune", nil)
}

// Build is a template to make.
type Build struct {
	Template templatesapi.NewBuild
	Plan     templatesapi.Plan
	// Archive, if set, is the image or the root directory to begin with.
	Archive io.Reader
	Log     func(line string)
}

// Build gives the template's id once it is ready.
func (c *Client) Build(ctx context.Context, b Build) (string, error) {
	build, err := fetch[templatesapi.RequestedBuild](ctx, c, http.MethodPost, "/v3/templates", b.Template)
	if err != nil {
		return "", err
	}
	if b.Archive != nil {
		// Any unique name will do for an upload, so the archive is read only once.
		b.Plan.FromArchive = fmt.Sprintf("%x", sha256.Sum256([]byte(build.BuildID)))
		if err := c.uploadArchive(ctx, build.TemplateID, b.Plan.FromArchive, b.Archive); err != nil {
			return "", fmt.Errorf("uploading the archive: %w", err)
		}
	}
	path := templatePath(build.TemplateID) + "/builds/" + build.BuildID
	if err := c.Call(ctx, http.MethodPost, "/v2"+path, b.Plan, nil); err != nil {
		return "", err
	}
	for offset := 0; ; {
		status, err := fetch[templatesapi.BuildStatus](ctx, c, http.MethodGet, fmt.Sprintf("%s/status?logsOffset=%d", path, offset), nil)
		if err != nil {
			return "", err
		}
		for _, line := range status.Logs {
			b.Log(line)
		}
		switch offset += len(status.Logs); {
		case len(status.Logs) > 0:
		case status.Reason != nil:
			return "", errors.New(status.Reason.Message)
		case status.Status == string(sandbox.BuildReady):
			return build.TemplateID, nil
		case clock.Sleep(ctx, buildInterval) != nil:
			return "", ctx.Err()
		}
	}
}

func (c *Client) uploadArchive(ctx context.Context, template, hash string, content io.Reader) error {
	link, err := fetch[templatesapi.UploadLink](ctx, c, http.MethodGet, templatePath(template)+"/files/"+hash, nil)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, link.URL, content)
	if err != nil {
		return err
	}
	response, err := c.send(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func templatePath(name string) string { return "/templates/" + url.PathEscape(name) }
