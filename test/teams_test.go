package test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"hutch/internal/sandbox"
	"hutch/test/harness"
)

// newTeam makes a team as an operator does, and returns the shared server as its key sees it.
func newTeam(t *testing.T, flags ...string) (name string, view *harness.Server) {
	t.Helper()
	s := harness.Shared(t)
	name = "team-" + sandbox.NewID()
	s.Output(t, "hutch", append([]string{"teams", "create", name}, flags...)...)
	return name, s.WithKey(strings.TrimSpace(s.Output(t, "hutch", "keys", "create", name)))
}

func TestTeamsAndKeys(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	name, team := newTeam(t)
	wantWithin(t, s.Output(t, "hutch", "teams", "list"), name)
	wantWithin(t, s.Refusal(t, "hutch", "teams", "create", name), name)
	wantWithin(t, s.Refusal(t, "hutch", "teams", "create", "Not a name"), "name")
	wantWithin(t, s.Refusal(t, "hutch", "keys", "create", "no-such-team"), "no-such-team")

	var spare struct{ ID, Key string }
	if err := json.Unmarshal([]byte(s.Output(t, "hutch", "keys", "create", name, "--name=spare", "--json")), &spare); err != nil {
		t.Fatal(err)
	}
	listed := s.Output(t, "hutch", "keys", "list", name)
	if wantWithin(t, listed, spare.ID); strings.Contains(listed, spare.Key) {
		t.Errorf("a whole key is in %s", listed)
	}
	asBearer := func() harness.Response {
		return s.API(t, "GET", "/teams", nil, "X-API-Key", "", "Authorization", "Bearer "+spare.Key)
	}
	wantWithin(t, string(asBearer().Want(http.StatusOK).Body), name)
	s.Output(t, "hutch", "keys", "revoke", spare.ID)
	awaitRevocation(t, asBearer)

	team.API(t, "GET", "/v2/sandboxes", nil).Want(http.StatusOK)
	wantWithin(t, s.Output(t, "hutch", "teams", "revoke", name), "Removed")
	awaitRevocation(t, func() harness.Response { return team.API(t, "GET", "/v2/sandboxes", nil) })
}

// awaitRevocation allows for another instance of a cluster, which remembers a key for a moment.
func awaitRevocation(t *testing.T, request func() harness.Response) {
	t.Helper()
	var reply harness.Response
	harness.Eventually(t, func() error {
		reply = request()
		return contains(string(reply.Body), "revoked")
	})
	reply.WantError(http.StatusUnauthorized, "revoked")
}

func TestOnlyTheAdminTokenOpensTheAdminAPI(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	admin := strings.TrimSpace(s.Output(t, "hutch", "keys", "admin"))
	s.API(t, "GET", "/admin/teams", nil, "Authorization", "Bearer "+admin).Want(http.StatusOK)
	s.API(t, "GET", "/admin/teams", nil, "Authorization", "Bearer "+s.Key).WantError(http.StatusUnauthorized, "hutch keys admin")
	s.WithKey(admin).API(t, "GET", "/v2/sandboxes", nil).Want(http.StatusUnauthorized)
}

func TestOtherCredentialsGetNothing(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	_, stranger := newTeam(t)
	box := s.Create(t, harness.Object{"secure": false})
	check := startWork(t, box)
	var snapshot struct{ SnapshotID string }
	s.API(t, "POST", "/sandboxes/"+box.ID+"/snapshots", nil).Want(http.StatusCreated).JSON(&snapshot)

	for _, route := range []string{
		"GET /sandboxes/ID", "DELETE /sandboxes/ID", "POST /sandboxes/ID/connect {\"timeout\":1}", "POST /v2/sandboxes/ID/connect",
		"POST /sandboxes/ID/pause", "POST /sandboxes/ID/resume", "POST /sandboxes/ID/timeout {\"timeout\":1}",
		"POST /sandboxes/ID/refreshes", "POST /sandboxes/ID/fork", "POST /sandboxes/ID/snapshots",
		"GET /sandboxes/ID/metrics", "GET /sandboxes/ID/logs", "GET /v2/sandboxes/ID/logs",
		`POST /v2/sandboxes {"templateID":"` + snapshot.SnapshotID + `"}`, "DELETE /templates/" + snapshot.SnapshotID,
	} {
		method, rest, _ := strings.Cut(route, " ")
		path, body, _ := strings.Cut(rest, " ")
		path = strings.Replace(path, "/ID", "/"+box.ID, 1)
		stranger.API(t, method, path, body).WantError(http.StatusNotFound, "")
		for _, key := range []string{"", "e2b_" + strings.Repeat("0", 40), box.Token} {
			s.WithKey(key).API(t, method, path, body).WantError(http.StatusUnauthorized, "API key")
		}
	}
	for _, path := range []string{"/sandboxes", "/v2/sandboxes", "/snapshots", "/sandboxes/metrics?sandbox_ids=" + box.ID} {
		if got := string(stranger.API(t, "GET", path, nil).Want(http.StatusOK).Body); got != "[]" && got != `{"sandboxes":{}}` {
			t.Errorf("%s gives another team %s", path, got)
		}
	}
	for _, token := range []string{"", s.Key, stranger.Create(t, nil).Token} {
		box.Envd(t, "GET", "/files?path=work", nil, "X-Access-Token", token).Want(http.StatusUnauthorized)
		box.Envd(t, "POST", "/process.Process/List", "{}", "X-Access-Token", token).Want(http.StatusUnauthorized)
	}
	check()
}

func TestQuotas(t *testing.T) {
	t.Parallel()
	name, team := newTeam(t, "--max-running=1", "--max-total=2", "--max-lifetime=20m")
	create := func(timeout int) harness.Response {
		return team.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": "base", "timeout": timeout})
	}
	post := func(box *harness.Sandbox, action string, body any) harness.Response {
		return team.API(t, "POST", "/sandboxes/"+box.ID+"/"+action, body)
	}
	create(3600).WantError(http.StatusBadRequest, "20m")
	first := team.Create(t, nil)
	create(60).WantError(http.StatusTooManyRequests, "1 running sandboxes")
	wantWithin(t, string(post(first, "fork", nil).Want(http.StatusCreated).Body), `[{"error":{"code":429`)

	post(first, "timeout", `{"timeout":86400}`).Want(http.StatusNoContent)
	var info struct{ StartedAt, EndAt time.Time }
	team.API(t, "GET", "/sandboxes/"+first.ID, nil).JSON(&info)
	if lifetime := info.EndAt.Sub(info.StartedAt); lifetime != 20*time.Minute {
		t.Errorf("the lifetime is %s", lifetime)
	}

	post(first, "pause", nil).Want(http.StatusNoContent)
	second := team.Create(t, nil)
	post(first, "resume", nil).WantError(http.StatusTooManyRequests, "1 running sandboxes")
	wantState(t, first, "paused")
	post(second, "pause", nil).Want(http.StatusNoContent)
	create(60).WantError(http.StatusTooManyRequests, "2 running and paused")

	team.Output(t, "hutch", "teams", "quota", name, "--max-total=0")
	team.Create(t, nil)
	create(60).WantError(http.StatusTooManyRequests, "1 running sandboxes")
}
