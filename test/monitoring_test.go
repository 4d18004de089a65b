package test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hutch/test/harness"
)

func contains(text, want string) error {
	if !strings.Contains(text, want) {
		return fmt.Errorf("want %q in:\n%s", want, text)
	}
	return nil
}

func scrape(t *testing.T, s *harness.Server, address string) string {
	t.Helper()
	reply, err := s.HTTP.Get("http://" + address + "/metrics")
	noError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	noError(t, err)
	return string(text)
}

// eventReceiver checks signatures with the specification's own library.
type eventReceiver struct {
	*httptest.Server
	secret string
	down   atomic.Bool

	mu      sync.Mutex
	seen    map[string]bool
	stories map[string]string
	bodies  string
}

func startEventReceiver(t *testing.T) *eventReceiver {
	e := &eventReceiver{
		secret: "whsec_" + base64.StdEncoding.EncodeToString([]byte("thirty-two bytes that sign events")),
		seen:   map[string]bool{}, stories: map[string]string{},
	}
	verifier, err := standardwebhooks.NewWebhook(e.secret)
	noError(t, err)
	e.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if e.down.Load() {
			panic(http.ErrAbortHandler)
		}
		var event struct {
			Type string
			Data struct{ SandboxID, Reason string }
		}
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &event) != nil {
			t.Errorf("%v for %s", err, body)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if id := r.Header.Get("Webhook-Id"); !e.seen[id] {
			e.seen[id], e.bodies = true, e.bodies+string(body)+"\n"
			e.stories[event.Data.SandboxID] += strings.TrimSuffix(strings.TrimPrefix(event.Type, "sandbox.")+":"+event.Data.Reason, ":") + " "
		}
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *eventReceiver) await(t *testing.T, box *harness.Sandbox, story string) (bodies string) {
	t.Helper()
	harness.Eventually(t, func() error {
		e.mu.Lock()
		defer e.mu.Unlock()
		if bodies = e.bodies; e.stories[box.ID] != story+" " {
			return fmt.Errorf("got the events %q, want %q", e.stories[box.ID], story)
		}
		return nil
	})
	return bodies
}

func TestMonitoring(t *testing.T) {
	t.Parallel()
	const hush = "hush-hush"
	receiver, metricsAddress := startEventReceiver(t), "127.0.0.1:"+harness.NextPort()
	s := harness.Start(t, harness.Options{
		Args: []string{"--metrics-listen", metricsAddress, "--log-level=debug", "--log-format=json", "--pool-size=0"},
		Env:  []string{"HUTCH_WEBHOOK_URL=" + receiver.URL + "/" + hush, "HUTCH_WEBHOOK_SECRET=" + receiver.secret},
	})
	receiver.down.Store(true)
	box := s.Create(t, harness.Object{
		"metadata": harness.Object{"job": "42"}, "envVars": harness.Object{"PASSWORD": hush}, "network": harness.Object{"allowPublicTraffic": false},
	})
	box.Run(t, "echo "+hush+" | tee note >&2")
	pauseBox(t, box)
	harness.Eventually(t, func() error { return contains(s.Log(), "cannot be delivered to the webhook") })
	s.Kill(t)
	receiver.down.Store(false)
	s.Start(t)
	wantWithin(t, receiver.await(t, box, "created paused"), `"metadata":{"job":"42"}`)

	connectBox(t, box)
	brief := s.Create(t, harness.Object{"timeout": 1, "metadata": harness.Object{"large": strings.Repeat("x", 5000)}})
	wantWithin(t, receiver.await(t, brief, "created killed:timeout"), `"metadataOmitted":true`)
	s.API(t, http.MethodPost, "/secrets", harness.Object{"name": "token", "value": hush}).Want(http.StatusCreated)
	box.Envd(t, http.MethodGet, "/files?path=note&signature="+hush, nil, "X-Access-Token", "").Want(http.StatusUnauthorized)
	box.Envd(t, http.MethodGet, "/"+hush, nil, "E2b-Sandbox-Port", "80", "E2b-Traffic-Access-Token", hush).Want(http.StatusForbidden)
	newKey, adminToken := regexp.MustCompile(`e2b_\w+`).FindString(s.Output(t, "hutch", "keys", "create")), s.Output(t, "hutch", "keys", "admin")
	s.Refusal(t, "hutch", "keys", "revoke", newKey) // A key, where its id belongs.
	for range 100 {
		s.API(t, http.MethodGet, "/v2/sandboxes?token="+hush, nil, "X-API-Key", "e2b_"+hush).Want(http.StatusUnauthorized)
	}

	s.API(t, http.MethodGet, "/metrics", nil).Want(http.StatusNotFound)
	wantWithin(t, string(box.Envd(t, http.MethodGet, "/metrics", nil).Want(http.StatusOK).Body), "cpu_count")
	metrics := scrape(t, s, metricsAddress)
	for _, line := range []string{
		`hutch_ready 1`, `hutch_sandboxes{state="running"} 1`, `hutch_nodes{state="ready"} 1`,
		`hutch_sandbox_events_total{reason="timeout",type="sandbox.killed"} 1`,
		`hutch_api_request_duration_seconds_count{code="401",route="GET /v2/sandboxes"} 100`,
		`hutch_gateway_requests_total{code="4xx",target="agent"} 1`, `hutch_gateway_requests_total{code="4xx",target="port"} 1`,
	} {
		wantWithin(t, metrics, "\n"+line+"\n")
	}
	page, err := os.ReadFile(harness.Path("docs", "monitoring.md"))
	noError(t, err)
	for _, name := range regexp.MustCompile(`hutch_\w+`).FindAllString(string(page), -1) {
		if !strings.Contains(metrics, "\n"+name) && !strings.HasPrefix(name, "hutch_tls_") {
			t.Errorf("%s is in the docs, and not in the metrics", name)
		}
	}

	s.Stop(t)
	s.Start(t)
	s.API(t, http.MethodDelete, "/sandboxes/"+box.ID, nil, "X-Forwarded-For", "192.0.2.7").Want(http.StatusNoContent)
	bodies := receiver.await(t, box, "created paused resumed paused:shutdown resumed killed")

	audit := wantAudit(t, s, box)
	for line := range strings.Lines(s.Log()) {
		if !json.Valid([]byte(line)) && !regexp.MustCompile(`^(\n|export |Hutch is ready|The dashboard is at)`).MatchString(line) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
	for _, secret := range []string{hush, s.Key, newKey, strings.TrimSpace(adminToken), box.Token, box.TrafficToken, receiver.secret[6:]} {
		for place, text := range map[string]string{"log": s.Log(), "audit log": audit, "metrics": metrics, "events": bodies} {
			if strings.Contains(text, secret) {
				t.Errorf("%q is in the %s", secret, place)
			}
		}
	}
}

func wantAudit(t *testing.T, s *harness.Server, box *harness.Sandbox) string {
	text, err := os.ReadFile(filepath.Join(s.DataDir, "audit.log"))
	noError(t, err)
	var keys []struct{ ID, Name string }
	noError(t, json.Unmarshal([]byte(s.Output(t, "hutch", "keys", "list", "--json")), &keys))
	key := keys[slices.IndexFunc(keys, func(k struct{ ID, Name string }) bool { return k.Name == "hutch env" })].ID
	audit := string(text)
	for _, entry := range []string{
		`"key":"` + key + `","method":"POST","path":"/v2/sandboxes","status":201,"created":["` + box.ID + `"],"remote":"127.0.0.1:`,
		`"key":"` + key + `","method":"DELETE","path":"/sandboxes/` + box.ID + `","status":204,`, `"forwardedFor":"192.0.2.7"`,
		`"admin":true,"method":"DELETE","path":"/admin/keys/e2b_REDACTED","status":404`,
		`"type":"refusal","method":"GET","path":"/v2/sandboxes","status":401`,
		`"sandbox":"` + box.ID + `","reason":"shutdown"`,
	} {
		wantWithin(t, audit, entry)
	}
	if refusals := strings.Count(audit, `"refusal"`); refusals >= 100 {
		t.Errorf("all %d refusals are recorded", refusals)
	}
	return audit
}
