package test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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
	everywhere := func(credential string) []string {
		return []string{"X-API-Key", credential, "Authorization", "Bearer " + credential, "X-Access-Token", credential}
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
	check()
}
