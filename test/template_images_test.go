package test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/bcrypt"

	"hutch/test/harness"
)

type tarEntry struct {
	tar.Header
	content string
}

func tarFile(name string, mode int64, content string) tarEntry {
	return tarEntry{tar.Header{Name: name, Mode: mode, Size: int64(len(content))}, content}
}

func tarLink(kind byte, name, target string) tarEntry {
	return tarEntry{Typeflag: kind, Name: name, Linkname: target}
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
	img, err := mutate.Config(empty.Image, v1.Config{Env: []string{"PATH=/opt/bin:/bin", "ORIGIN=image", "HOME=/root"}})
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
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", dir+"/config")
	noError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	harness.Eventually(t, func() error {
		response, err := http.Get("http://" + address)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	return address
}

func pushImage(t *testing.T, reference string, img v1.Image) {
	ref, err := name.ParseReference(reference)
	noError(t, err)
	noError(t, remote.Write(ref, img, remote.WithAuth(&authn.Basic{Username: "me", Password: "secret"})))
}

// Tests reach no mirror, so Debian's own programs only note what they were asked.
func TestTemplateBaseFromAnImage(t *testing.T) {
	t.Parallel()
	public := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer public.Close()
	entries := []tarEntry{tarFile("etc/skel/.profile", 0o644, "")}
	for program := range strings.FieldsSeq("apt-get debconf-set-selections ldconfig install") {
		entries = append(entries, tarFile("bin/"+program, 0o755, "#!/bin/sh\necho $* >>/asked; cat"))
	}
	for applet := range strings.FieldsSeq("cp rm mkdir grep") {
		entries = append(entries, tarLink(tar.TypeSymlink, "bin/"+applet, "busybox"))
	}
	address := public.Listener.Addr().String()
	pushImage(t, address+"/debian:13", imageOf(t, busyBoxRoot(t), tarOf(t, entries...)))
	s := harness.Start(t, harness.Options{Args: []string{"--local-registry", address, "--debian-image", address + "/debian:13"}})
	wantInTemplate(t, s, "base", "id -un; echo $ORIGIN; grep -c 'install .* python3 .* npm' /asked; grep -c break-system /etc/pip.conf", "user image 1 1")
}

func TestTemplateFromRegistry(t *testing.T) {
	t.Parallel()
	address := startRegistry(t)
	push := func(img v1.Image) { pushImage(t, address+"/app:1", img) }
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

	// An image with a package manager gets what E2B adds, but does not depend on it.
	plain := harness.Object{"fromImage": address + "/app:1", "fromImageRegistry": harness.Object{"type": "registry", "username": "me", "password": "secret"}}
	for status, want := range []string{"add --no-cache sudo curl git ca-certificates", "none"} {
		manager := tarFile("bin/apk", 0o755, fmt.Sprintf("#!/bin/sh\necho $* >/asked; exit %d", status))
		push(imageOf(t, busyBoxRoot(t), tarOf(t, manager)))
		buildTemplate(t, s, "managed", plain).wantReady(t)
		wantInTemplate(t, s, "managed", "cat /asked || echo none", want)
	}

	// Alpine has no bash until its package manager has run.
	manager := tarFile("bin/apk", 0o755, "#!/bin/sh\necho $* >/asked; busybox cp /package /bin/bash")
	push(imageOf(t, busyBoxRoot(t), tarOf(t, manager, tarLink(tar.TypeLink, "package", "usr/local/bin/bash"), tarFile("usr/local/bin/.wh.bash", 0, ""))))
	buildTemplate(t, s, "managed", plain).wantReady(t)
	wantInTemplate(t, s, "managed", "cat /asked", "add --no-cache bash sudo curl git ca-certificates")

	// The tag moves to an image that cannot get bash.
	push(imageOf(t, busyBoxRoot(t), tarOf(t, tarFile("usr/local/bin/.wh.bash", 0, ""))))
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
	wantInTemplate(t, s, "imported-saved:v1", "echo $ORIGIN $HOME; id -un", "image /home/user user")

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
