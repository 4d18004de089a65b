package test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"hutch/test/harness"
)

func TestBadRequestsGetAnErrorThatNamesTheCause(t *testing.T) {
	t.Parallel()
	_, s := newTeam(t)
	base := func(fields string) string { return `{"templateID":"base",` + fields + `}` }
	for body, cause := range map[string]string{
		``:                                    "templateID is required",
		`null`:                                "templateID is required",
		`{"templateID":`:                      "not valid JSON",
		`{"templateID":"base"} more`:          "not valid JSON",
		"{\"templateID\":\"\xff\"}":           "not valid JSON",
		`[]`:                                  "must be an object",
		`{"templateID":"a\u0000"}`:            "template",
		base(`"timeout":"1"`):                 "timeout must be a whole number",
		base(`"timeout":-1`):                  "timeout must be from 0",
		base(`"timeout":1e30`):                "timeout must be",
		base(`"metadata":{"a":1}`):            "metadata.a must be a string",
		base(`"envVars":{"A=B":""}`):          "A=B",
		base(`"colour":"red"`):                "unknown field colour",
		base(`"autoPauseMemory":false`):       "needs autoPause",
		base(`"autoResume":{"enabled":true}`): "needs auto-pause",
		base(`"autoResume":{"enabled":true},"autoPause":true,"autoPauseMemory":false`): "keeps memory",
		base(`"volumeMounts":[{"name":"v","path":"relative"}]`):                        "relative",
		base(`"mcp":` + strings.Repeat("[", 100_000)):                                  "",
	} {
		s.API(t, "POST", "/v2/sandboxes", body).WantError(http.StatusBadRequest, cause)
	}
	oversized := base(`"metadata":{"a":"` + strings.Repeat("x", 1<<20) + `"}`)
	s.API(t, "POST", "/v2/sandboxes", oversized).WantError(http.StatusRequestEntityTooLarge, "1048576")
	s.API(t, "POST", "/sandboxes", io.MultiReader(strings.NewReader(oversized))).WantError(http.StatusRequestEntityTooLarge, "1048576")

	for query, cause := range map[string]string{
		"limit=0": "limit", "limit=101": "limit", "limit=x": "limit", "state=asleep": "asleep", "order=up": "order",
		"nextToken=!": "oken", "nextToken=AAAA": "oken", "nextToken=YWJj": "oken", "metadata=a": "metadata",
		"startedAfter=today": "startedAfter", "template=%00": "NUL",
	} {
		s.API(t, "GET", "/v2/sandboxes?"+query, nil).WantError(http.StatusBadRequest, cause)
	}
	s.API(t, "GET", "/nowhere", nil).WantError(http.StatusNotFound, "/nowhere")
	s.API(t, "GET", "/unstable/teams/x", nil).WantError(http.StatusNotImplemented, "GET /unstable/teams/x")
	s.API(t, "POST", "/v2/sandboxes", base(`"pausedRetentionSeconds":60`)).WantError(http.StatusNotImplemented, "pausedRetentionSeconds")
	if listed := s.API(t, "GET", "/v2/sandboxes", nil).Body; string(listed) != "[]" {
		t.Errorf("a refused create made %s", listed)
	}
}

func TestOddTextIsKept(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	const odd = "it's \"$(id)\" %_\\ é😀\r\n"
	box := s.Create(t, harness.Object{"metadata": harness.Object{odd: odd + "\x00"}, "envVars": harness.Object{"ODD": odd}})
	var info struct{ Metadata map[string]string }
	s.API(t, "GET", "/sandboxes/"+box.ID, nil).JSON(&info)
	if got := box.Run(t, `printf %s "$ODD"`); got != odd || info.Metadata[odd] != odd+"\x00" {
		t.Errorf("the variable is %q and the metadata %q", got, info.Metadata)
	}
	s.API(t, "POST", "/sandboxes/"+box.ID+"/timeout", "\uFEFF{\"timeout\": 600}\r\n").Want(http.StatusNoContent)
}

func TestRoutesThatNoSDKCalls(t *testing.T) {
	t.Parallel()
	_, s := newTeam(t)
	box := s.Create(t, nil)
	path := "/sandboxes/" + box.ID
	wantLeft := func(seconds int, change func()) {
		t.Helper()
		before := time.Now().Add(-time.Second)
		change()
		var info struct{ EndAt time.Time }
		s.API(t, "GET", path, nil).JSON(&info)
		if from := info.EndAt.Add(-time.Duration(seconds) * time.Second); from.Before(before) || from.After(time.Now()) {
			t.Errorf("the sandbox ends at %s, not %d seconds from now", info.EndAt, seconds)
		}
	}
	wantLeft(3000, func() {
		s.API(t, "POST", path+"/refreshes", `{"duration":3000}`).Want(http.StatusNoContent)
		s.API(t, "POST", path+"/refreshes", nil).Want(http.StatusNoContent)
	})
	harness.Eventually(t, func() error {
		if !bytes.Contains(s.API(t, "GET", "/sandboxes/metrics?sandbox_ids=gone,"+box.ID, nil).Want(http.StatusOK).Body, []byte(box.ID)) {
			return errors.New("there is no sample")
		}
		return nil
	})
	wantWithin(t, string(s.API(t, "GET", "/sandboxes", nil).Body), box.ID)

	s.API(t, "POST", path+"/resume", nil).WantError(http.StatusConflict, "already running")
	s.API(t, "POST", path+"/connect", nil).WantError(http.StatusBadRequest, "timeout is required")
	s.API(t, "POST", path+"/fork", `{"count":0}`).WantError(http.StatusBadRequest, "")
	s.API(t, "POST", path+"/fork", `{"count":100000}`).WantError(http.StatusBadRequest, "")
	s.API(t, "POST", path+"/pause", nil).Want(http.StatusNoContent)
	s.API(t, "POST", path+"/refreshes", nil).WantError(http.StatusNotFound, "paused")
	if listed := s.API(t, "GET", "/sandboxes", nil).Body; string(listed) != "[]" {
		t.Errorf("the older list has a paused sandbox: %s", listed)
	}
	wantWithin(t, string(s.API(t, "GET", path+"/metrics", nil).Want(http.StatusOK).Body), "memTotal")
	wantLeft(900, func() { s.API(t, "POST", path+"/resume", `{"timeout":900,"autoPause":true}`).Want(http.StatusCreated) })
	wantWithin(t, string(s.API(t, "GET", path, nil).Body), `"onTimeout":"pause"`)

	logs := func(query string) (messages string, last time.Time) {
		var reply struct {
			Logs []struct {
				Message   string
				Timestamp time.Time
			}
		}
		s.API(t, "GET", "/v2"+path+"/logs?"+query, nil).Want(http.StatusOK).JSON(&reply)
		for _, entry := range reply.Logs {
			messages, last = messages+entry.Message+"\n", entry.Timestamp
		}
		return messages, last
	}
	all, last := logs("")
	found, _ := logs("search=paused")
	newest, _ := logs("direction=backward&limit=1")
	later, _ := logs("cursor=" + strconv.FormatInt(last.UnixMilli()+1, 10))
	if strings.Count(found, "\n") != 1 || newest == "" || !strings.HasSuffix(all, newest) || later != "" {
		t.Errorf("of the log %q, a search gives %q, the newest is %q, and after that comes %q", all, found, newest, later)
	}
}

func TestIdempotencyKey(t *testing.T) {
	t.Parallel()
	_, s := newTeam(t)
	twice := func(key, method, path string, body any, status int) harness.Response {
		t.Helper()
		first := s.API(t, method, path, body, "Idempotency-Key", key).Want(status)
		if second := s.API(t, method, path, body, "Idempotency-Key", key).Want(status); !bytes.Equal(first.Body, second.Body) {
			t.Errorf("%s %s answered %s, then %s", method, path, first.Body, second.Body)
		}
		return first
	}
	const create = `{"templateID":"base","timeout":600}`
	var racing sync.WaitGroup
	for range 8 {
		racing.Go(func() {
			reply := s.API(t, "POST", "/v2/sandboxes", create, "Idempotency-Key", "create")
			if reply.Status != http.StatusCreated && !bytes.Contains(reply.Body, []byte("idempotency_in_progress")) {
				t.Errorf("a racing create got %s", reply.Body)
			}
		})
	}
	racing.Wait()
	box := &harness.Sandbox{Server: s}
	twice("create", "POST", "/v2/sandboxes", `{"timeout": 600, "templateID": "base"}`, http.StatusCreated).JSON(box)
	mismatch := s.API(t, "POST", "/v2/sandboxes", `{"templateID":"base"}`, "Idempotency-Key", "create").Want(http.StatusConflict)
	wantWithin(t, string(mismatch.Body), "idempotency_request_mismatch")
	s.API(t, "POST", "/v2/sandboxes", create, "Idempotency-Key", strings.Repeat("k", 256)).WantError(http.StatusBadRequest, "Idempotency-Key")
	// Keys are a team's own.
	harness.Shared(t).API(t, "DELETE", "/sandboxes/"+box.ID, nil, "Idempotency-Key", "create").Want(http.StatusNotFound)

	path := "/sandboxes/" + box.ID
	var forks []struct{ Sandbox harness.Sandbox }
	twice("fork", "POST", path+"/fork", `{"timeout":600}`, http.StatusCreated).JSON(&forks)
	if running := s.API(t, "GET", "/v2/sandboxes", nil).Header.Get("X-Total-Running"); running != "2" {
		t.Errorf("%s sandboxes are running, want a source and a fork", running)
	}
	twice("snapshot", "POST", path+"/snapshots", nil, http.StatusCreated)
	twice("early", "POST", path+"/resume", nil, http.StatusConflict)
	twice("pause", "POST", path+"/pause", nil, http.StatusNoContent)
	twice("early", "POST", path+"/resume", nil, http.StatusConflict)
	twice("resume", "POST", path+"/resume", `{"timeout":600}`, http.StatusCreated)
	twice("pause", "POST", path+"/pause", nil, http.StatusNoContent)
	wantState(t, box, "running")
	twice("kill", "DELETE", path, nil, http.StatusNoContent)
	twice("kill-fork", "DELETE", "/sandboxes/"+forks[0].Sandbox.ID, nil, http.StatusNoContent)
}
