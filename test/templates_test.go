package test

import (
	"archive/tar"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"hutch/test/harness"
)

type templateBuild struct {
	TemplateID, BuildID, Status string
	Logs                        []string
	Reason                      struct{ Message, Step string }
}

func (b *templateBuild) path() string { return "/templates/" + b.TemplateID + "/builds/" + b.BuildID }

func requestBuild(t *testing.T, s *harness.Server, name string) *templateBuild {
	t.Helper()
	b := &templateBuild{}
	s.API(t, "POST", "/v3/templates", harness.Object{"name": name}).Want(202).JSON(b)
	return b
}

func (b *templateBuild) start(t *testing.T, s *harness.Server, plan harness.Object) *templateBuild {
	t.Helper()
	s.API(t, "POST", "/v2"+b.path(), plan).Want(202)
	return b
}

// await returns once the build has ended, or has logged the line.
func (b *templateBuild) await(t *testing.T, s *harness.Server, line string) *templateBuild {
	t.Helper()
	harness.Eventually(t, func() error {
		s.API(t, "GET", b.path()+"/status", nil).Want(200).JSON(b)
		if b.Status == "building" && !strings.Contains(strings.Join(b.Logs, "\n")+"\n", "\n"+line+"\n") {
			return fmt.Errorf("still building: %q", b.Logs)
		}
		return nil
	})
	return b
}

func buildTemplate(t *testing.T, s *harness.Server, name string, plan harness.Object) *templateBuild {
	t.Helper()
	return requestBuild(t, s, name).start(t, s, plan).await(t, s, "")
}

func (b *templateBuild) wantReady(t *testing.T) {
	t.Helper()
	if b.Status != "ready" {
		t.Fatalf("the build is %s: %q", b.Status, b.Logs)
	}
}

func (b *templateBuild) wantFailure(t *testing.T, step, message string) {
	t.Helper()
	if b.Status != "error" || b.Reason.Step != step || !strings.Contains(b.Reason.Message, message) {
		t.Errorf("the build is %s with %+v; want a failure at step %s with %q", b.Status, b.Reason, step, message)
	}
}

func runSteps(scripts ...string) (steps []harness.Object) {
	for _, script := range scripts {
		steps = append(steps, harness.Object{"type": "RUN", "args": []string{script, "root"}})
	}
	return steps
}

func wantInTemplate(t *testing.T, s *harness.Server, template, script, want string) {
	t.Helper()
	got := s.Create(t, harness.Object{"templateID": template}).Run(t, script)
	if got = strings.Join(strings.Fields(got), " "); got != want {
		t.Errorf("in %s, got %q, want %q", template, got, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTemplateUploads(t *testing.T) {
	t.Parallel()
	s, hash := harness.Shared(t), strings.Repeat("ab", 32)
	plan := harness.Object{"steps": []harness.Object{{"type": "COPY", "args": []string{".", "/app"}, "filesHash": hash}}}
	b := buildTemplate(t, s, "uploads", plan)
	b.wantFailure(t, "1", "have not been uploaded")
	s.API(t, "POST", "/v2"+b.path(), plan).Want(400)

	var link struct{ URL string }
	s.API(t, "GET", "/templates/"+b.TemplateID+"/files/"+url.PathEscape("../x"), nil).Want(400)
	s.API(t, "GET", "/templates/"+b.TemplateID+"/files/"+hash, nil).Want(201).JSON(&link)
	path := strings.TrimPrefix(link.URL, s.URL)
	hostile := tarOf(t, tarLink(tar.TypeSymlink, "etc", "/etc"), tarFile("etc/passwd", 0o644, "x"))
	s.API(t, "PUT", strings.Replace(path, hash, strings.Repeat("cd", 32), 1), hostile).Want(403)
	s.API(t, "PUT", path, hostile, "X-API-Key", "").Want(200)
	buildTemplate(t, s, "uploads", plan).wantFailure(t, "1", "leads through the link")
}

func TestTemplatesOfAnotherTeam(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	b := buildTemplate(t, s, "private", nil)
	b.wantReady(t)
	s.Output(t, "hutch", "teams", "create", "template-stranger")
	key := strings.TrimSpace(s.Output(t, "hutch", "keys", "create", "template-stranger"))
	asStranger := func(method, path string, body any, status int) {
		t.Helper()
		s.API(t, method, path, body, "X-API-Key", key).Want(status)
	}
	own, create := "/templates/"+b.TemplateID, harness.Object{"templateID": b.TemplateID}
	asStranger("GET", own, nil, 404)
	asStranger("GET", b.path()+"/status", nil, 404)
	asStranger("POST", "/v2/sandboxes", create, 404)

	s.API(t, "PATCH", "/v2/templates/private", harness.Object{"public": true}).Want(200)
	asStranger("GET", own, nil, 200)
	asStranger("POST", "/v2/sandboxes", create, 201)
	asStranger("GET", b.path()+"/status", nil, 403)
	asStranger("PATCH", own, harness.Object{"public": false}, 403)
	asStranger("DELETE", own, nil, 403)
}

func TestTemplateBuildInterrupted(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	buildTemplate(t, s, "app", harness.Object{"steps": runSteps("echo old >/version")}).wantReady(t)
	for _, interrupt := range []func(testing.TB){s.Kill, s.Stop} {
		plan := harness.Object{"steps": runSteps("echo new >/version", "echo stuck; sleep 1000")}
		b := requestBuild(t, s, "app").start(t, s, plan).await(t, s, "stuck")
		if listed := s.API(t, "GET", "/v2/sandboxes", nil).Want(200).Body; string(listed) != "[]" {
			t.Errorf("a build's sandbox is listed: %s", listed)
		}
		interrupt(t)
		s.Start(t)
		b.await(t, s, "").wantFailure(t, "2", "the server stopped")
	}
	wantInTemplate(t, s, "app", "cat /version", "old")
}

func TestTemplateDiskIsFreed(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--build-cache-mib", "5"}})
	build := func(scripts ...string) (b *templateBuild, cached int) {
		b = buildTemplate(t, s, "app", harness.Object{"steps": runSteps(scripts...)})
		return b, strings.Count(strings.Join(b.Logs, "\n"), "CACHED [")
	}
	const small, large = "echo $RANDOM >/small", "yes | head -c 6000000 >/large"
	first, _ := build(small)
	running := s.Create(t, harness.Object{"templateID": "app"})
	if _, cached := build(small); cached != 1 {
		t.Errorf("a step that fits in the cache was made again")
	}
	build(large, "false")
	if _, cached := build(large, "false"); cached != 0 {
		t.Errorf("a step that does not fit in the cache was kept")
	}
	build("echo last >/small")

	s.Create(t, harness.Object{"templateID": "app:" + first.BuildID})
	if said := s.Output(t, "hutch", "templates", "prune"); !strings.Contains(said, "removed: 4") {
		t.Errorf("prune says %q", said)
	}
	s.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": "app:" + first.BuildID}).Want(404)
	wantInTemplate(t, s, "app", "cat /small", "last")
	s.API(t, "POST", "/sandboxes/"+running.ID+"/pause", nil).Want(204)
	s.API(t, "POST", "/sandboxes/"+running.ID+"/connect", harness.Object{"timeout": 600}).Want(201)
	running.Run(t, "test -s /small")
}
