package test

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"hutch/test/harness"
)

func headerRule(domain, name, value string) harness.Object {
	return harness.Object{domain: []harness.Object{{"transform": harness.Object{"headers": harness.Object{name: value}}}}}
}

func (s onlineServer) testSecrets(t *testing.T) {
	const value = "sk-that-no-disk-may-hold"
	received := make(chan string, 1)
	// Unlike the other paths, this does not show the guest its headers.
	s.world.Mux.HandleFunc("/keyed", func(_ http.ResponseWriter, r *http.Request) { received <- r.Header.Get("Authorization") })
	box := s.Create(t, harness.Object{"network": harness.Object{"rules": headerRule("WEB.test", "Authorization", "Bearer ${e2b.secrets.API-key}")}})
	wantRefusal(t, box, "https://web.test/keyed", `secret \"api-key\" was not found`)

	s.API(t, http.MethodPost, "/secrets", harness.Object{"name": "api-key", "value": value + "\r\n"}).Want(http.StatusCreated)
	box.Run(t, "curl -sSf https://web.test/keyed -H 'Authorization: mine'")
	wantText(t, <-received, "Bearer "+value)
	wantText(t, seenBy(t, box, "https://other.test").Header.Get("Authorization"), "")

	// A pause puts all of the guest's memory and files in the data directory.
	s.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/pause", nil).Want(http.StatusNoContent)
	wantNowhereIn(t, s.DataDir, value)
	wantNowhereIn(t, s.DataDir, "Bearer ${e2b.secrets.API-key}") // A rule's own text may be a key too.
	if strings.Contains(s.Log()+string(s.API(t, http.MethodGet, "/sandboxes/"+box.ID, nil).Body), value) {
		t.Error("the log or the sandbox's details hold the secret")
	}
	s.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600}).Want(http.StatusCreated)

	s.API(t, http.MethodPost, "/secrets/api-key", harness.Object{"value": "rotated"}).Want(http.StatusOK)
	box.Run(t, "curl -sSf https://web.test/keyed")
	wantText(t, <-received, "Bearer rotated")
	s.API(t, http.MethodPost, "/secrets/api-key", harness.Object{"value": "a\r\nInjected: b"}).Want(http.StatusOK)
	wantRefusal(t, box, "https://web.test/keyed", "holds a control character")
	s.API(t, http.MethodDelete, "/secrets/api-key", nil).Want(http.StatusNoContent)
	wantText(t, box.Run(t, "curl -s https://web.test/keyed"), `Hutch refused the request to web.test: secret "api-key" was not found`)
}

// wantNowhereIn passes over the images and programs, which are older than any secret.
func wantNowhereIn(t *testing.T, dir, text string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil //nolint:nilerr // Guests' files come and go.
		case entry.IsDir() && (entry.Name() == "images" || entry.Name() == "runtimes" || entry.Name() == "guests"):
			return filepath.SkipDir
		case entry.Type().IsRegular():
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				t.Errorf("%s holds %q", path, text)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func (s onlineServer) testIdentity(t *testing.T) {
	box := s.Create(t, harness.Object{
		"iam":     harness.Object{"tokens": harness.Object{"cloud": harness.Object{"audience": "sts.test", "tokenType": "JWT-SVID"}}},
		"network": harness.Object{"rules": headerRule("web.test", "X-Token", "${e2b.identity.tokens.cloud}")},
	})
	var discovery struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	var keys jose.JSONWebKeySet
	s.API(t, http.MethodGet, "/.well-known/openid-configuration", nil, "X-API-Key", "").Want(http.StatusOK).JSON(&discovery)
	s.API(t, http.MethodGet, strings.TrimPrefix(discovery.Keys, s.URL), nil, "X-API-Key", "").Want(http.StatusOK).JSON(&keys)
	if len(keys.Keys) != 1 || !keys.Keys[0].IsPublic() {
		t.Fatalf("the published keys are %+v", keys)
	}

	token, err := jwt.ParseSigned(seenBy(t, box, "https://web.test").Header.Get("X-Token"), []jose.SignatureAlgorithm{jose.ES256})
	var claims jwt.Claims
	if err == nil {
		err = token.Claims(keys, &claims)
	}
	if err == nil {
		err = claims.Validate(jwt.Expected{Issuer: discovery.Issuer, AnyAudience: jwt.Audience{"sts.test"}})
	}
	if err != nil || !strings.HasPrefix(claims.Subject, "spiffe://") || !strings.HasSuffix(claims.Subject, "/sandbox/"+box.ID) ||
		claims.Expiry.Time().Sub(claims.IssuedAt.Time()) != 5*time.Minute {
		t.Errorf("the token says %+v: %v", claims, err)
	}
}
