package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"hutch/internal/tunnel"
	"hutch/test/harness"
)

// publicRoutes need no credential. Any other route fails the tests below until it has a guard.
var publicRoutes = []string{"GET /health", "GET /.well-known/openid-configuration", "GET /.well-known/jwks.json"}

// validBodies let a request get as far as the question of who owns its subject.
var validBodies = map[string]string{
	"POST /sandboxes/{sandboxID}/connect":              `{"timeout":1}`,
	"POST /sandboxes/{sandboxID}/timeout":              `{"timeout":1}`,
	"POST /secrets/{secret}":                           `{"value":"x"}`,
	"PATCH /templates/{templateID}":                    `{"public":true}`,
	"PATCH /v2/templates/{templateID}":                 `{"public":true}`,
	"POST /v2/templates/{templateID}/builds/{buildID}": `{"fromTemplate":"base"}`,
}

// sources gives the files that match, but for tests.
func sources(t *testing.T, pattern string) (texts []string) {
	t.Helper()
	paths, err := filepath.Glob(harness.Path(pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			text, err := os.ReadFile(path)
			noError(t, err)
			texts = append(texts, string(text))
		}
	}
	return texts
}

// handwrittenRoutes gives those that a package registers with no specification.
func handwrittenRoutes(t *testing.T, dir string) (routes []string) {
	t.Helper()
	registration := regexp.MustCompile(`\.Handle(?:Func)?\("([A-Z]+ /[^"]*)"`)
	for _, match := range registration.FindAllStringSubmatch(strings.Join(sources(t, dir+"/*.go"), "\n"), -1) {
		routes = append(routes, match[1])
	}
	return routes
}

func apiRoutes(t *testing.T) []string {
	t.Helper()
	routes := handwrittenRoutes(t, "internal/api")
	for _, text := range sources(t, "spec/openapi/*.yaml") {
		var spec struct{ Paths map[string]map[string]any }
		noError(t, yaml.Unmarshal([]byte(text), &spec))
		for path, operations := range spec.Paths {
			for method := range operations {
				if method != "parameters" {
					routes = append(routes, strings.ToUpper(method)+" "+path)
				}
			}
		}
	}
	return routes
}

func sandboxRoutes(t *testing.T) []string {
	t.Helper()
	routes := append(handwrittenRoutes(t, "internal/gateway"), "GET "+tunnel.Path)
	procedure := regexp.MustCompile(`Procedure = "([^"]+)"`)
	for _, match := range procedure.FindAllStringSubmatch(strings.Join(sources(t, "internal/gen/*/*.go"), "\n"), -1) {
		routes = append(routes, "POST "+match[1])
	}
	if !slices.Contains(routes, "POST /process.Process/Start") || !slices.Contains(routes, "GET /files") {
		t.Fatalf("routes are missing from %q", routes)
	}
	return routes
}

func everywhere(credential string) []string {
	return []string{"X-API-Key", credential, "Authorization", "Bearer " + credential, "X-Access-Token", credential, "E2b-Traffic-Access-Token", credential}
}

// servingPackages says, for each package that answers HTTP, which test tries its routes.
var servingPackages = map[string]string{
	"internal/api": "TestEveryRouteNeedsItsOwnCredential", "internal/gateway": "the same", "internal/interpreter": "the same",
	"internal/dashboard": "TestOpenRoutesTellNothing", "internal/monitor": "the same", "cmd/hutch": "the same",
	"internal/agent": "TestOnlyTheNodeIsServed", "internal/agent/files": "the same", "internal/agent/process": "the same",
	"internal/cluster": "TestOnlyThisClustersControlReachesTheNamedNode",
	"internal/network": "none: it relays a guest's requests", "internal/lobby": "none: it wraps the others",
}

func TestNoPackageServesUntriedRoutes(t *testing.T) {
	t.Parallel()
	serves := regexp.MustCompile(`\bhttp\.(NewServeMux|ServeMux|HandlerFunc|Server)\b`)
	for _, top := range []string{"cmd", "internal"} {
		noError(t, fs.WalkDir(os.DirFS(harness.Path()), top, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") || strings.HasPrefix(file, "internal/gen/") {
				return err
			}
			text, err := os.ReadFile(harness.Path(file))
			if serves.Match(text) && servingPackages[path.Dir(file)] == "" {
				t.Errorf("%s answers HTTP: try its routes with each credential, and add it to servingPackages", file)
			}
			return err
		}))
	}
}

func TestEveryRouteNeedsItsOwnCredential(t *testing.T) {
	t.Parallel()
	name, owner := newTeam(t)
	_, stranger := newTeam(t)
	box := owner.Create(t, harness.Object{"network": harness.Object{"allowPublicTraffic": false}})
	check := startWork(t, box)
	var snapshot struct{ SnapshotID string }
	owner.API(t, "POST", "/sandboxes/"+box.ID+"/snapshots", nil).Want(http.StatusCreated).JSON(&snapshot)
	template, _, _ := strings.Cut(snapshot.SnapshotID, ":")
	defer owner.API(t, "DELETE", "/templates/"+template, nil)
	var volume, otherVolume struct{ VolumeID, Token string }
	owner.API(t, "POST", "/volumes", `{"name":"v"}`).Want(http.StatusCreated).JSON(&volume)
	defer owner.API(t, "DELETE", "/volumes/"+volume.VolumeID, nil)
	stranger.API(t, "POST", "/volumes", `{"name":"v"}`).Want(http.StatusCreated).JSON(&otherVolume)
	defer stranger.API(t, "DELETE", "/volumes/"+otherVolume.VolumeID, nil)
	owner.API(t, "POST", "/secrets", `{"name":"kept","value":"x"}`).Want(http.StatusCreated)

	credentials := map[string]string{
		"nothing": "", "an unknown key": "e2b_" + strings.Repeat("0", 40), "the key": owner.Key, "another team's key": stranger.Key,
		"the admin token":  strings.TrimSpace(owner.Output(t, "hutch", "keys", "admin")),
		"the access token": box.Token, "another access token": stranger.Create(t, nil).Token, "the traffic token": box.TrafficToken,
		"the volume's token": volume.Token, "another volume's token": otherVolume.Token,
	}
	fill := strings.NewReplacer("{sandboxID}", box.ID, "{templateID}", template, "{alias}", template, "{volumeID}", volume.VolumeID,
		"{secret}", "kept", "{team}", name, "{teamID}", name, "{hash}", strings.Repeat("a", 64), "{expires}", "4102444800",
		"{buildID}", "00000000-0000-4000-8000-000000000000", "{", "", "}", "")

	for _, route := range apiRoutes(t) {
		method, pattern, _ := strings.Cut(route, " ")
		entitled, want := []string{"the key", "another team's key"}, []int{http.StatusUnauthorized}
		switch {
		case slices.Contains(publicRoutes, route):
			continue
		case strings.HasPrefix(pattern, "/admin/"):
			entitled = []string{"the admin token"}
		case strings.HasPrefix(pattern, "/volumecontent/"):
			entitled = []string{"the volume's token"}
		case strings.Contains(pattern, "{signature}"):
			entitled, want = nil, append(want, http.StatusForbidden)
		case strings.Contains(pattern, "{"):
			// Hutch-Team is for the admin token alone.
			if got := stranger.API(t, method, fill.Replace(pattern), validBodies[route], "Hutch-Team", name); got.Status != http.StatusNotFound {
				t.Errorf("%s gives another team %d %s", route, got.Status, got.Body)
			}
		}
		for kind, credential := range credentials {
			if slices.Contains(entitled, kind) {
				continue
			}
			if got := owner.API(t, method, fill.Replace(pattern)+"?path=/a", validBodies[route], everywhere(credential)...); !slices.Contains(want, got.Status) {
				t.Errorf("%s with %s gives %d %s", route, kind, got.Status, got.Body)
			}
		}
	}
	for _, route := range sandboxRoutes(t) {
		method, path, _ := strings.Cut(route, " ")
		for kind, credential := range credentials {
			if kind == "the access token" || slices.Contains(publicRoutes, route) {
				continue
			}
			if got := box.Envd(t, method, path, "{}", everywhere(credential)...); got.Status != http.StatusUnauthorized {
				t.Errorf("a sandbox's %s with %s gives %d %s", route, kind, got.Status, got.Body)
			}
		}
	}
	tryPorts(t, box, credentials)
	check()
}

func TestASandboxsTokenOutlivesTheKeyThatMadeIt(t *testing.T) {
	t.Parallel()
	name, team := newTeam(t)
	var spare struct{ ID, Key string }
	noError(t, json.Unmarshal([]byte(team.Output(t, "hutch", "keys", "create", name, "--json")), &spare))
	box := team.WithKey(spare.Key).Create(t, nil)
	team.Output(t, "hutch", "keys", "revoke", spare.ID)
	awaitRevocation(t, func() harness.Response { return box.Server.API(t, "GET", "/sandboxes/"+box.ID, nil) })
	box.Run(t, "true")
	team.API(t, "DELETE", "/sandboxes/"+box.ID, nil).Want(http.StatusNoContent)
	box.Envd(t, "GET", "/envs", nil).Want(http.StatusBadGateway)
}

// tryPorts counts on nothing listening, so that a request which is let through gets 502.
func tryPorts(t *testing.T, private *harness.Sandbox, credentials map[string]string) {
	t.Helper()
	public := private.Server.Create(t, nil)
	// The SDKs send these with no token. Any other route of the interpreter must need one.
	tokenless := []string{"GET /health", "GET /contexts", "POST /contexts", "POST /contexts/{id}/restart", "DELETE /contexts/{id}"}
	var tries sync.WaitGroup
	defer tries.Wait()
	want := func(status int, box *harness.Sandbox, port, route, kind string, headers ...string) {
		method, pattern, _ := strings.Cut(route, " ")
		byHost := box.Request(t, method, strings.ReplaceAll(pattern, "{id}", "a"), "{}", append(headers, "E2b-Sandbox-Port", port)...)
		byHeaders := byHost.Clone(t.Context())
		byHeaders.Body = io.NopCloser(strings.NewReader("{}"))
		byHost.Host = fmt.Sprintf("%s-%s.localhost", port, box.ID)
		byHost.Header.Del("E2b-Sandbox-Id")
		byHost.Header.Del("E2b-Sandbox-Port")
		for _, request := range []*http.Request{byHost, byHeaders} {
			tries.Go(func() {
				reply, err := box.Server.HTTP.Do(request)
				if err != nil {
					t.Error(err)
					return
				}
				if _ = reply.Body.Close(); reply.StatusCode != status {
					t.Errorf("%s at %s, port %s, with %s gives %d, want %d", route, request.Host, port, kind, reply.StatusCode, status)
				}
			})
		}
	}
	interpreter := handwrittenRoutes(t, "internal/interpreter")
	if !slices.Contains(interpreter, "POST /execute") {
		t.Fatalf("routes are missing from %q", interpreter)
	}
	for kind, credential := range credentials {
		if kind == "the traffic token" {
			want(http.StatusBadGateway, private, "8000", "GET /", kind, everywhere(credential)...)
			want(http.StatusUnauthorized, private, "49999", "POST /execute", kind, everywhere(credential)...)
		} else {
			want(http.StatusForbidden, private, "8000", "GET /", kind, everywhere(credential)...)
		}
		for _, route := range interpreter {
			if kind != "the traffic token" {
				want(http.StatusForbidden, private, "49999", route, kind, everywhere(credential)...)
			}
			if !slices.Contains(tokenless, route) {
				want(http.StatusUnauthorized, public, "49999", route, kind, everywhere(credential)...)
			}
		}
		tries.Wait()
	}
	want(http.StatusBadGateway, public, "49999", "GET /contexts", "nothing", everywhere("")...)
	want(http.StatusBadGateway, public, "8000", "GET /", "nothing", everywhere("")...)
	want(http.StatusBadGateway, public, "49999", "POST /execute", "its access token", everywhere(public.Token)...)
}

// The dashboard, the probes and the metrics take no credential, so they must hold nothing of a team's.
func TestOpenRoutesTellNothing(t *testing.T) {
	t.Parallel()
	metrics := "127.0.0.1:" + harness.NextPort()
	s := harness.Start(t, harness.Options{Args: []string{"--metrics-listen", metrics, "--pool-size=0"}})
	box := s.Create(t, harness.Object{"metadata": harness.Object{"note": "a-team's-own-words"}})
	box.Run(t, "true")
	get := func(at *harness.Server, path, credential string) harness.Response {
		got := at.API(t, "GET", path, nil, everywhere(credential)...)
		for _, private := range []string{s.Key, box.ID, box.Token, "own-words"} {
			if strings.Contains(fmt.Sprint(got.Header)+string(got.Body), private) || got.Header.Get("Set-Cookie") != "" {
				t.Errorf("%s%s sets a cookie, or shows %s", at.URL, path, private)
			}
		}
		return got
	}

	noError(t, fs.WalkDir(os.DirFS(harness.Path("internal/dashboard/static")), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !bytes.Equal(get(s, "/dashboard/"+file, "").Want(http.StatusOK).Body, get(s, "/dashboard/"+file, s.Key).Body) {
			t.Errorf("the dashboard's %s depends on who asks", file)
		}
		return err
	}))
	for _, route := range publicRoutes {
		get(s, strings.TrimPrefix(route, "GET "), "").Want(http.StatusOK)
	}

	operator := s.WithKey("")
	operator.URL = "http://" + metrics
	routes := slices.Concat(handwrittenRoutes(t, "cmd/hutch"), handwrittenRoutes(t, "internal/monitor"))
	if slices.Sort(routes); !slices.Equal(routes, []string{"GET /live", "GET /metrics", "GET /ready"}) {
		t.Fatalf("whoever reaches --metrics-listen may use %q: is each fit for that?", routes)
	}
	for _, route := range routes {
		path := strings.TrimPrefix(route, "GET ")
		get(operator, path, "").Want(http.StatusOK)
		get(s, path, "").Want(http.StatusNotFound)
		get(s, path, s.Key).Want(http.StatusNotFound)
	}
	get(operator, "/sandboxes", s.Key).Want(http.StatusNotFound)
	operator.API(t, "GET", "/envs", nil, "E2b-Sandbox-Id", box.ID, "E2b-Sandbox-Port", "49983", "X-Access-Token", box.Token).Want(http.StatusNotFound)
}
