package test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/bcrypt"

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

type tarEntry struct {
	tar.Header
	content string
}

func tarFile(name string, mode int64, content string) tarEntry {
	return tarEntry{tar.Header{Name: name, Mode: mode, Size: int64(len(content))}, content}
}

func tarLink(kind byte, name, target string) tarEntry {
	return tarEntry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

func tarOf(t *testing.T, entries ...tarEntry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		noError(t, w.WriteHeader(&e.Header))
		_, _ = io.WriteString(w, e.content)
	}
	noError(t, w.Close())
	return out.Bytes()
}

// busyBoxRoot has no libc, no accounts, no /usr/bin and no /tmp. Its profile replaces PATH.
func busyBoxRoot(t *testing.T) []byte {
	busybox, err := os.ReadFile("/bin/busybox")
	noError(t, err)
	bash, err := os.ReadFile("/bin/bash-static")
	noError(t, err)
	owned := tarFile("data/owned", 0o4750, "x")
	owned.Uid, owned.Gid = 70_000, 12
	entries := []tarEntry{
		tarFile("bin/busybox", 0o755, string(busybox)), tarFile("usr/local/bin/bash", 0o755, string(bash)),
		tarFile("etc/profile", 0o644, "export PATH=/bin\n"), tarFile("data/gone", 0o644, ""),
		owned, tarLink(tar.TypeLink, "data/twin", "data/owned"),
	}
	for applet := range strings.FieldsSeq("sh cat ls stat id httpd") {
		entries = append(entries, tarLink(tar.TypeSymlink, "bin/"+applet, "busybox"))
	}
	return tarOf(t, entries...)
}

func imageOf(t *testing.T, layers ...[]byte) v1.Image {
	img, err := mutate.Config(empty.Image, v1.Config{Env: []string{"PATH=/opt/bin:/bin", "ORIGIN=image"}})
	noError(t, err)
	for _, content := range layers {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
		noError(t, err)
		img, err = mutate.AppendLayers(img, layer)
		noError(t, err)
	}
	return img
}

// startRegistry runs Debian's registry on loopback. Its accounts all have the password "secret".
func startRegistry(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	address, dir := listener.Addr().String(), t.TempDir()
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	config := fmt.Sprintf(`{version: 0.1, storage: {filesystem: {rootdirectory: %[1]q}}, http: {addr: %[2]q},
  auth: {htpasswd: {realm: test, path: "%[1]s/accounts"}}}`, dir, address)
	noError(t, errors.Join(err, listener.Close(), os.WriteFile(dir+"/config", []byte(config), 0o600),
		os.WriteFile(dir+"/accounts", fmt.Appendf(nil, "me:%[1]s\n_json_key:%[1]s\n", hash), 0o600)))
	registry := exec.CommandContext(t.Context(), "docker-registry", "serve", dir+"/config")
	noError(t, registry.Start())
	t.Cleanup(func() { _ = registry.Wait() })
	harness.Eventually(t, func() error {
		response, err := http.Get("http://" + address)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	return address
}

func TestTemplateFromRegistry(t *testing.T) {
	t.Parallel()
	address := startRegistry(t)
	push := func(img v1.Image) {
		ref, err := name.ParseReference(address + "/app:1")
		noError(t, err)
		noError(t, remote.Write(ref, img, remote.WithAuth(&authn.Basic{Username: "me", Password: "secret"})))
	}
	push(imageOf(t, busyBoxRoot(t), tarOf(t, tarFile("data/.wh.gone", 0, ""), tarFile("opt/bin/hello", 0o755, "#!/bin/sh\necho hi"))))
	plan := harness.Object{
		"fromImage":         address + "/app:1",
		"fromImageRegistry": harness.Object{"type": "registry", "username": "me", "password": "secret"},
		"steps":             append(runSteps("hello >/data/index.html"), harness.Object{"type": "USER", "args": []string{"app"}}),
		"startCmd":          "httpd -f -p 8080 -h /data",
		// The SDKs' checks, in an image with none of their programs.
		"readyCmd": `[ -n "$(ss -Htuln sport = :8080)" ] && [ -z "$(ss -Htuln sport = :80)" ] && pgrep httpd && ! pgrep nothing &&
			[ $(curl -s -o /dev/null -w "%{http_code}" http://127.0.0.1:8080/) = 200 ]`,
	}
	buildTemplate(t, harness.Shared(t), "blocked", plan).wantFailure(t, "base", "loopback")

	s := harness.Start(t, harness.Options{Args: []string{"--local-registry", address}})
	buildTemplate(t, s, "busy", plan).wantReady(t)
	wantInTemplate(t, s, "busy", "id -un; echo $ORIGIN; hello; ls /data; stat -c '%u:%g %a %h' /data/twin; busybox wget -qO- 127.0.0.1:8080",
		"app image hi index.html owned twin 70000:12 4750 2 hi")

	plan["fromImageRegistry"] = harness.Object{"type": "registry", "username": "me", "password": "wrong"}
	buildTemplate(t, s, "busy", plan).wantFailure(t, "base", "UNAUTHORIZED")

	// The tag moves to an image without bash.
	push(imageOf(t, tarOf(t, tarFile("bin/sh", 0o755, "x"))))
	plan["fromImageRegistry"] = harness.Object{"type": "gcp", "serviceAccountJson": "secret"}
	buildTemplate(t, s, "busy", plan).wantFailure(t, "base", "no /bin/bash")
}

func TestTemplateImport(t *testing.T) {
	t.Parallel()
	s, dir := harness.Shared(t), t.TempDir()
	root, saved := filepath.Join(dir, "root.tar"), filepath.Join(dir, "saved image.tar")
	noError(t, os.WriteFile(root, busyBoxRoot(t), 0o600))
	noError(t, tarball.WriteToFile(saved, name.MustParseReference("app"), imageOf(t, busyBoxRoot(t))))
	s.Output(t, "hutch", "templates", "import", "imported-root", root)
	s.Output(t, "hutch", "templates", "import", "imported-saved:v1", saved)
	wantInTemplate(t, s, "imported-saved:v1", "echo $ORIGIN; id -un", "image user")

	// So much is written that the layer becomes a new image.
	buildTemplate(t, s, "flattened", harness.Object{"fromTemplate": "imported-root", "steps": runSteps(
		`busybox sh -c 'yes | head -c 20000000 >/big; ln /big /big2; chown 5:6 /big; chmod 2750 /big
			rm -r /data /bin/httpd /bin/id; mkdir /data; ln -s /big /data/new; touch /tmp/kept /.wh.name'`,
	)}).wantReady(t)
	wantInTemplate(t, s, "flattened", "stat -c '%s %h %u:%g %a' /big2; ls /bin /data /tmp /.wh*; stat -c %i /big /big2 | busybox uniq | busybox wc -l",
		"20000000 2 5:6 2750 /.wh.name /bin: bash busybox cat ls sh stat /data: new /tmp: kept 1")

	noError(t, os.WriteFile(root, tarOf(t, tarFile("../../escape", 0o644, "x")), 0o600))
	out, err := s.Command(t, "hutch", "templates", "import", "imported-root", root).CombinedOutput()
	if err == nil || !strings.Contains(string(out), `contains ".."`) {
		t.Errorf("importing a hostile archive: %v: %s", err, out)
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
