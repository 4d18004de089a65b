package soak

import (
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"hutch/test/harness"
)

// patience is how long a request is waited for, or tried again.
const patience = 3 * time.Minute

type request struct {
	method, path string
	body         []byte
	headers      []string
}

// reply has the status 0 if there was none, and then the reason as its body.
type reply struct {
	status int
	body   []byte
}

func (r reply) passing() bool {
	return r.status == 0 || r.status == http.StatusServiceUnavailable || bytes.Contains(r.body, []byte("idempotency_in_progress"))
}

func (c *client) send(ctx context.Context, r request) reply {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(patience, func() {
		c.t.Errorf("%s %s %q: no answer in %v", r.method, r.path, r.headers[:2], patience)
		cancel()
	}).Stop()
	request, err := http.NewRequestWithContext(ctx, r.method, c.URLs[rand.IntN(len(c.URLs))]+r.path, bytes.NewReader(r.body))
	if err != nil {
		panic(err)
	}
	for pair := range slices.Chunk(r.headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	defer c.clock(r, time.Now())
	response, err := c.HTTP.Do(request)
	if err != nil {
		return reply{body: []byte(err.Error())}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: []byte(err.Error())}
	}
	return reply{response.StatusCode, body}
}

var anID = regexp.MustCompile(`[a-z0-9]{16,}`)

// clock keeps the longest wait for each kind of request.
func (c *client) clock(r request, began time.Time) {
	path, _, _ := strings.Cut(r.path, "?")
	name := "ms at most for " + r.method + " " + anID.ReplaceAllString(path, "ID")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[name] = max(c.counts[name], int(time.Since(began).Milliseconds()))
}

// insist repeats a request until its reply is one that a repeat would not change.
func (c *client) insist(ctx context.Context, r request, want ...int) ([]byte, error) {
	got := c.send(ctx, r)
	if got.passing() {
		c.add("requests that had to be repeated")
	}
	for deadline := time.Now().Add(patience); got.passing() && ctx.Err() == nil && time.Now().Before(deadline); got = c.send(ctx, r) {
		if got.status != 0 {
			c.add(fmt.Sprintf("replies of %.300s", anID.ReplaceAll(bytes.TrimSpace(got.body), []byte("ID"))))
		}
		time.Sleep(100 * time.Millisecond)
	}
	if !slices.Contains(want, got.status) {
		return nil, fmt.Errorf("%s %s: status %d, want %v: %.1000s", r.method, r.path, got.status, want, got.body)
	}
	return got.body, nil
}

// control makes a call exactly once, by its idempotency key.
func (c *client) control(ctx context.Context, method, path string, body harness.Object, result any, want ...int) error {
	r := request{method: method, path: path, headers: []string{"X-API-Key", c.Key, "Idempotency-Key", cryptorand.Text()}}
	if body != nil {
		r.body, r.headers = encode(body), append(r.headers, "Content-Type", "application/json")
	}
	answer, err := c.insist(ctx, r, want...)
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(answer, result)
}

func encode(body harness.Object) []byte {
	text, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return text
}

func (b *box) envd(path, contentType string, body []byte) request {
	return request{"POST", path, body, []string{
		"E2b-Sandbox-Id", b.ID, "E2b-Sandbox-Port", "49983", "X-Access-Token", b.Token, "Content-Type", contentType,
	}}
}

// run runs a script that is safe to repeat, and returns its standard output.
func (c *client) run(ctx context.Context, b *box, script string) (string, error) {
	start := encode(harness.Object{"process": harness.Object{"cmd": "/bin/bash", "args": []string{"-c", script}}, "stdin": false})
	stream, err := c.insist(ctx, b.envd("/process.Process/Start", "application/connect+json", harness.Frame(0, start)), http.StatusOK)
	if err != nil {
		return "", err
	}
	result, err := harness.ParseResult(stream)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%s: %+v", script, result)
	}
	return result.Stdout, err
}
