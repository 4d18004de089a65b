package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
)

var sampleFiles = map[string]string{"kept": "1", "new": "2"}

func sampleImage(t testing.TB, architecture string) v1.Image {
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: []string{"A=b"}}})
	must(t, err)
	for _, content := range [][]byte{archive(file("kept", "1"), file("gone", "1")), archive(file(".wh.gone", ""), file("new", "2"))} {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
		must(t, err)
		img, err = mutate.AppendLayers(img, layer)
		must(t, err)
	}
	return img
}

func dockerSave(t testing.TB, img v1.Image) []byte {
	var out bytes.Buffer
	must(t, tarball.Write(name.MustParseReference("sample"), img, &out))
	return out.Bytes()
}

func ociLayout(t testing.TB, img v1.Image) []byte {
	dir := t.TempDir()
	other := sampleImage(t, "s390x")
	index := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: other, Platform: &v1.Platform{OS: "linux", Architecture: "s390x"}},
		mutate.IndexAddendum{Add: img, Platform: &platform},
		mutate.IndexAddendum{Add: other, Platform: &v1.Platform{OS: "linux", Architecture: platform.Architecture, Variant: "v9"}})
	written, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index}))
	must(t, err)
	elsewhere := v1.Hash{Algorithm: "sha256", Hex: strings.Repeat("0", 64)}
	must(t, written.AppendDescriptor(v1.Descriptor{MediaType: "application/xml", Digest: elsewhere}))
	must(t, written.AppendDescriptor(v1.Descriptor{MediaType: types.OCIManifestSchema1, ArtifactType: "application/x-signature", Digest: elsewhere}))
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))
	return out.Bytes()
}

func gzipped(plain []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

func quiet(string) {}

func TestImport(t *testing.T) {
	img := sampleImage(t, platform.Architecture)
	for kind, content := range map[string][]byte{
		"docker save": dockerSave(t, img), "gzipped": gzipped(dockerSave(t, img)), "OCI": ociLayout(t, img),
		"zstd after a skippable frame": zstd.EncodeTo([]byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), dockerSave(t, img)),
		"root":                         gzipped(archive(file("./kept", "1"), file("./new", "2"))),
	} {
		t.Run(kind, func(t *testing.T) {
			tree := newTree(t, DefaultLimits)
			config, err := tree.Import(t.Context(), bytes.NewReader(content), quiet)
			must(t, err)
			expect(t, tree, sampleFiles)
			if (len(config.Env) == 0) != (kind == "root") {
				t.Errorf("env is %q", config.Env)
			}
		})
	}
}

func TestImportRefusals(t *testing.T) {
	whole := gzipped(archive(file("a", "1")))
	saved := dockerSave(t, sampleImage(t, platform.Architecture))
	// Docker saves layers uncompressed, so nothing else would notice a flipped bit.
	flipped := archive(file("manifest.json", `[{"Config":"c","Layers":["l"]}]`), file("l", string(archive(file("a", "0")))),
		file("c", fmt.Sprintf(`{"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, sha256.Sum256(archive(file("a", "1"))))))
	for want, content := range map[string][]byte{
		"it is for linux/s390x":           dockerSave(t, sampleImage(t, "s390x")),
		"larger than 1 MiB":               gzipped(make([]byte, 8<<20)),
		"unexpected EOF":                  whole[:len(whole)-4],
		"layer 1 is damaged":              flipped,
		`is of the unknown type "strata"`: bytes.Replace(saved, []byte(`"type":"layers"`), []byte(`"type":"strata"`), 1),
		"zip file":                        []byte("PK\x03\x04"),
		`lacks "../layer"`:                archive(file("manifest.json", `[{"Config":"c","Layers":["../layer"]}]`), file("c", "{}")),
	} {
		_, err := newTree(t, Limits{Bytes: 1 << 20, Entries: 20}).Import(t.Context(), bytes.NewReader(content), quiet)
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an invalid image with %q", err, want)
		}
	}
}

// inProcess answers requests for any host without touching the network.
type inProcess func(http.ResponseWriter, *http.Request)

func (serve inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		r.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	serve(recorder, r)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func TestPullFromECR(t *testing.T) {
	const reference = "registry.invalid/app:1"
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	must(t, remote.Write(name.MustParseReference(reference), sampleImage(t, platform.Architecture), remote.WithTransport(inProcess(images.ServeHTTP))))
	source := Remote{Reference: reference, Username: "AKID", Password: "secret", AWSRegion: "eu-west-1"}
	source.Transport = inProcess(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		signature := r.Header.Get("Authorization")
		switch {
		case strings.Contains(signature, "Credential=AKID/") && strings.Contains(signature, "/eu-west-1/ecr/aws4_request"):
			fmt.Fprintf(w, `{"authorizationData":[{"authorizationToken":%q}]}`, base64.StdEncoding.EncodeToString([]byte("AWS:token")))
		case user == "AWS" && password == "token":
			images.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			http.Error(w, `{"message":"unknown key"}`, http.StatusUnauthorized)
		}
	})
	var err error
	source.Reference, err = source.Resolve(t.Context())
	must(t, err)
	tree := newTree(t, DefaultLimits)
	_, err = tree.Pull(t.Context(), source, quiet)
	must(t, err)
	expect(t, tree, sampleFiles)

	source.Username = "OTHER"
	if _, err := source.Resolve(t.Context()); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "unknown key") {
		t.Errorf("with a wrong key: %v", err)
	}
}

func FuzzImport(f *testing.F) {
	img := sampleImage(f, platform.Architecture)
	f.Add(dockerSave(f, img))
	f.Add(ociLayout(f, img))
	f.Fuzz(func(t *testing.T, content []byte) {
		_, err := newTree(t, Limits{Bytes: 1 << 20, Entries: 100}).Import(context.Background(), bytes.NewReader(content), quiet)
		if err != nil && !errors.Is(err, ErrInvalid) {
			t.Fatal(err)
		}
	})
}

func TestPlainHTTPMustBeAllowed(t *testing.T) {
	const host = "10.0.0.1:5000"
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	must(t, remote.Write(name.MustParseReference(host+"/app"), sampleImage(t, platform.Architecture), remote.WithTransport(inProcess(images.ServeHTTP))))
	source := Remote{Reference: host + "/app", Transport: inProcess(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Scheme == "http" {
			images.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
	})}
	if _, err := source.Resolve(t.Context()); err == nil || !strings.Contains(err.Error(), "--local-registry") {
		t.Errorf("got %v", err)
	}
	source.PlainHosts = []string{host}
	_, err := source.Resolve(t.Context())
	must(t, err)
}
