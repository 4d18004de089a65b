package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"hutch/internal/clock"
	"hutch/internal/gen/sandboxesapi"
)

const (
	// lease is how long a temporary sandbox outlives a client that vanishes.
	lease = 5 * time.Minute
	// partingTime bounds the calls that tidy up after an interruption.
	partingTime = 10 * time.Second
)

// Filter selects sandboxes. Its zero value selects all.
type Filter struct {
	State, Template string
	Metadata        map[string]string
}

// List gives the team's sandboxes, newest first.
func (c *Client) List(ctx context.Context, filter Filter) ([]sandboxesapi.Sandbox, error) {
	// The SDKs escape the pairs this often, so the server expects it.
	pairs := url.Values{}
	for key, value := range filter.Metadata {
		pairs.Set(key, value)
	}
	query := url.Values{}
	for name, value := range map[string]string{"state": filter.State, "template": filter.Template, "metadata": url.QueryEscape(pairs.Encode())} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return allPages[sandboxesapi.Sandbox](ctx, c, "/v2/sandboxes", query)
}

// Find gives the sandbox with that id, or the only one whose id begins so.
func (c *Client) Find(ctx context.Context, id string) (*Sandbox, error) {
	if strings.Trim(id, ".") == "" {
		return nil, fmt.Errorf("%q is not a sandbox's id", id)
	}
	found, err := c.describe(ctx, id)
	if Refused(err, http.StatusNotFound) {
		found, err = c.describeByPrefix(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	return c.sandbox(found.SandboxID, found.EnvdAccessToken), nil
}

func (c *Client) describe(ctx context.Context, id string) (sandboxesapi.Sandbox, error) {
	return fetch[sandboxesapi.Sandbox](ctx, c, http.MethodGet, sandboxPath(id), nil)
}

func (c *Client) describeByPrefix(ctx context.Context, prefix string) (none sandboxesapi.Sandbox, _ error) {
	all, err := c.List(ctx, Filter{})
	if err != nil {
		return none, err
	}
	switch matches := slices.DeleteFunc(all, func(s sandboxesapi.Sandbox) bool { return !strings.HasPrefix(s.SandboxID, prefix) }); len(matches) {
	case 0:
		return none, &Refusal{Status: http.StatusNotFound, Message: "no such sandbox: " + prefix}
	case 1:
		return c.describe(ctx, matches[0].SandboxID)
	default:
		return none, fmt.Errorf("the ids of %d sandboxes begin with %s: give more of it", len(matches), prefix)
	}
}

// Create makes a sandbox that lives for timeout.
func (c *Client) Create(ctx context.Context, request sandboxesapi.CreateRequest, timeout time.Duration) (*Sandbox, error) {
	request.Timeout = seconds(timeout)
	made, err := fetch[sandboxesapi.SandboxAccess](ctx, c, http.MethodPost, "/v2/sandboxes", request)
	if err != nil {
		return nil, err
	}
	return c.sandbox(made.SandboxID, made.EnvdAccessToken), nil
}

// CreateTemporary makes a sandbox that lives until remove is called, or for
// limit if that is not zero. If the caller dies first, the server removes it.
func (c *Client) CreateTemporary(ctx context.Context, request sandboxesapi.CreateRequest, limit time.Duration) (s *Sandbox, remove func() error, err error) {
	timeout := limit
	if limit == 0 {
		timeout = lease
	}
	if s, err = c.Create(ctx, request, timeout); err != nil {
		return nil, nil, err
	}
	held, release := context.WithCancel(context.WithoutCancel(ctx))
	if limit == 0 {
		go s.renew(held)
	}
	return s, func() error {
		release()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
		defer cancel()
		if err := s.Kill(ctx); err != nil && !Refused(err, http.StatusNotFound) {
			return fmt.Errorf("sandbox %s stays until its timeout: %w", s.ID, err)
		}
		return nil
	}, nil
}

// renew lets a renewal fail, since several more come before the lease ends.
func (s *Sandbox) renew(ctx context.Context) {
	const interval = lease / 10
	for clock.Sleep(ctx, interval) == nil {
		attempt, cancel := context.WithTimeout(ctx, interval)
		_ = s.client.Call(attempt, http.MethodPost, sandboxPath(s.ID)+"/refreshes", sandboxesapi.RefreshRequest{Duration: seconds(lease)}, nil)
		cancel()
	}
}

// Kill removes the sandbox for good.
func (s *Sandbox) Kill(ctx context.Context) error {
	return s.client.Call(ctx, http.MethodDelete, sandboxPath(s.ID), nil, nil)
}

// Pause saves the sandbox and stops it.
func (s *Sandbox) Pause(ctx context.Context, memory bool) error {
	return s.client.Call(ctx, http.MethodPost, sandboxPath(s.ID)+"/pause", sandboxesapi.PauseRequest{Memory: &memory}, nil)
}

// Resume has the sandbox run for at least timeout, whether or not it is paused.
func (s *Sandbox) Resume(ctx context.Context, timeout time.Duration, reboot bool) error {
	request := sandboxesapi.ConnectRequest{Timeout: seconds(timeout)}
	if reboot {
		request.Memory = new(false)
	}
	return s.client.Call(ctx, http.MethodPost, "/v2"+sandboxPath(s.ID)+"/connect", request, nil)
}

// Fork gives the ids of the copies that started, even if others failed.
func (s *Sandbox) Fork(ctx context.Context, count int, timeout time.Duration) (ids []string, _ error) {
	results, err := fetch[[]sandboxesapi.ForkResult](ctx, s.client, http.MethodPost, sandboxPath(s.ID)+"/fork",
		sandboxesapi.ForkRequest{Count: &count, Timeout: seconds(timeout)})
	for i, result := range results {
		if result.Sandbox != nil {
			ids = append(ids, result.Sandbox.SandboxID)
		} else if result.Error != nil {
			err = errors.Join(err, fmt.Errorf("copy %d: %s", i+1, result.Error.Message))
		}
	}
	return ids, err
}

// Snapshot saves the sandbox as a template. The name may be empty.
func (s *Sandbox) Snapshot(ctx context.Context, name string, memory bool) (sandboxesapi.Snapshot, error) {
	return fetch[sandboxesapi.Snapshot](ctx, s.client, http.MethodPost, sandboxPath(s.ID)+"/snapshots",
		sandboxesapi.SnapshotRequest{Name: name, Memory: &memory})
}

// Snapshots gives the team's snapshots, newest first.
func (c *Client) Snapshots(ctx context.Context) ([]sandboxesapi.Snapshot, error) {
	return allPages[sandboxesapi.Snapshot](ctx, c, "/snapshots", url.Values{})
}

func sandboxPath(id string) string { return "/sandboxes/" + url.PathEscape(id) }

func seconds(d time.Duration) *int64 { return new(int64(math.Ceil(d.Seconds()))) }
