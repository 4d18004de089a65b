// Package client calls a Hutch server as the command line does: sandboxes,
// templates and volumes through the REST API, and processes, files and ports
// through the native one. Flags are left to cmd/hutch, and the screen to console.
//
// A guest is hostile. No local path comes from it, except through archive.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// maxRefusal bounds the body of a reply that reports a failure.
const maxRefusal = 64 << 10

// Client calls one server for one team.
type Client struct {
	// URL is the origin of the REST API.
	URL string
	// SandboxURL is the origin for sandboxes' own APIs, if it is another.
	SandboxURL string
	Key        string
	// Transport must speak HTTP/1.1, for tunnels. It is called directly, so that no
	// redirect takes a credential elsewhere.
	Transport http.RoundTripper
}

// FromEnvironment gives the server that the E2B_ variables name, or nil if they
// name none. Unlike the SDKs, it has no default.
func FromEnvironment(getenv func(string) string) (*Client, error) {
	api, domain := getenv("E2B_API_URL"), getenv("E2B_DOMAIN")
	if api == "" && domain != "" && domain != "e2b.app" && domain != "e2b.dev" {
		api = "https://api." + domain
	}
	if api == "" {
		return nil, nil
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Protocols, transport.TLSClientConfig = new(http.Protocols), nil
	transport.Protocols.SetHTTP1(true)
	c := &Client{
		URL:        strings.TrimRight(api, "/"),
		SandboxURL: strings.TrimRight(getenv("E2B_SANDBOX_URL"), "/"),
		Key:        strings.TrimSpace(getenv("E2B_API_KEY")),
		Transport:  transport,
	}
	if c.Key == "" {
		return nil, fmt.Errorf("E2B_API_KEY is not set, and the server at %s needs a key", c.URL)
	}
	return c, cmp.Or(checkURL("E2B_API_URL", c.URL), checkURL("E2B_SANDBOX_URL", cmp.Or(c.SandboxURL, c.URL)))
}

func checkURL(variable, text string) error {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fmt.Errorf("%s is %q, but must be a URL such as http://127.0.0.1:3773", variable, text)
	}
	return nil
}

// Refusal is a reply that reports a failure.
type Refusal struct {
	Status  int `json:"-"`
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refused reports whether the server answered with that status.
func Refused(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

// send turns a reply that reports a failure into a Refusal.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("the server at %s did not answer: %w", request.URL.Host, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	refusal := &Refusal{Status: response.StatusCode, Message: fmt.Sprintf("the server at %s answered %s", request.URL.Host, response.Status)}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusal)).Decode(refusal)
	return nil, refusal
}

// Call sends body to the REST API and decodes into reply, as JSON. Either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, body, reply any) error {
	_, err := c.exchange(ctx, method, path, body, reply)
	return err
}

func (c *Client) exchange(ctx context.Context, method, path string, body, reply any) (http.Header, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, &encoded)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Key)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.send(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if reply != nil {
		if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
			return nil, fmt.Errorf("the reply from %s is not Hutch's: %w", c.URL, err)
		}
	}
	return response.Header, nil
}

func fetch[T any](ctx context.Context, c *Client, method, path string, body any) (reply T, err error) {
	err = c.Call(ctx, method, path, body, &reply)
	return reply, err
}

func allPages[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	for all := []T{}; ; {
		var page []T
		header, err := c.exchange(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page)
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		next := header.Get("X-Next-Token")
		if next == "" {
			return all, nil
		}
		query.Set("nextToken", next)
	}
}
