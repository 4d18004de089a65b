package network

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"hutch/internal/gen/nodev1"
	"hutch/test/internet"
)

// withRules gives a policy that sets X-Key to a value for each pattern.
func withRules(values map[string]string) *nodev1.Policy {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}, IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(time.Hour)}
	p := &nodev1.Policy{
		Authority: &nodev1.Authority{Key: must(key.Bytes()), Certificate: must(x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key))},
		Rules:     map[string]*nodev1.HeaderRule{},
	}
	for pattern, value := range values {
		part := &nodev1.HeaderPart{Part: &nodev1.HeaderPart_Text{Text: value}}
		p.Rules[pattern] = &nodev1.HeaderRule{Headers: []*nodev1.Header{{Name: "x-key", Parts: []*nodev1.HeaderPart{part}}}}
	}
	return p
}

func TestRulesSetHeaders(t *testing.T) {
	g, _ := online(t, Config{}, withRules(map[string]string{"web.test": "exact", "*.web.test": "deep", "*.test": "wide"}))
	for name, value := range map[string]string{"web.test": "exact", "api.web.test": "deep", "other.test": "wide"} {
		seen := g.get("https://"+name+"/a%2Fb?c=;d", "X-Key", "the guest's", "X-Forwarded-For", "kept")
		want(t, name, strings.Join(seen.Header["X-Key"], "|"), value)
		want(t, "URI", seen.URI, "/a%2Fb?c=;d")
		want(t, "another header", seen.Header.Get("X-Forwarded-For"), "kept")
	}
	want(t, "over plain HTTP", g.get("http://web.test").Header.Get("X-Key"), "")

	// An open connection gets the new value.
	client := g.client("")
	must(fetch(client, "https://web.test"))
	g.setPolicy(withRules(map[string]string{"web.test": "new"}))
	want(t, "after an update", must(fetch(client, "https://web.test")).Header.Get("X-Key"), "new")
	want(t, "with no rule", g.get("https://other.test").Header.Get("X-Key"), "")

	p := withRules(map[string]string{"*.test": "wide"})
	p.Rules["other.test"] = new(nodev1.HeaderRule)
	g.setPolicy(p)
	want(t, "with an empty rule", g.get("https://other.test").Header.Get("X-Key"), "")
}

func TestSecretsGoOnlyToTheirDomain(t *testing.T) {
	g, world := online(t, Config{}, withRules(map[string]string{"web.test": "secret", "unproven.test": "secret"}))
	_, err := fetch(g.client(""), "https://web.test", "Host", "other.test")
	wantError(t, err, "421")
	_, err = fetch(g.client(internet.Other), "https://unproven.test")
	wantError(t, err, "not unproven.test")
	response := must(g.client("").Do(must(http.NewRequest(http.MethodTrace, "https://web.test", nil))))
	defer response.Body.Close()
	want(t, "TRACE", response.StatusCode, http.StatusMethodNotAllowed)

	visits := world.Visits(internet.Web)
	p := withRules(map[string]string{"web.test": "secret"})
	p.Rules["web.test"].Fault = "the secret is gone"
	g.setPolicy(p)
	_, err = fetch(g.client(""), "https://web.test")
	wantError(t, err, "the secret is gone")

	p = withRules(map[string]string{"web.test": "secret"})
	p.DenyRanges = everything
	g.setPolicy(p)
	_, err = fetch(g.client(internet.Web), "https://web.test")
	wantReset(t, err)
	want(t, "visits", world.Visits(internet.Web), visits)
}

func TestRulesCarryStreamsAndUpgrades(t *testing.T) {
	g, world := online(t, Config{}, withRules(map[string]string{"web.test": "secret"}))
	world.Mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSeen: "+r.Header.Get("X-Key")+"\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})
	world.Mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})

	conn := tls.Client(must(g.dial("tcp4", internet.Web+":443")), &tls.Config{RootCAs: g.roots, ServerName: "web.test"})
	must(io.WriteString(conn, "GET /socket HTTP/1.1\r\nHost: web.test\r\nConnection: Upgrade, X-Key\r\nUpgrade: websocket\r\n\r\n"))
	upgraded := must(http.ReadResponse(bufio.NewReader(conn), nil))
	want(t, "header", upgraded.Header.Get("Seen"), "secret")
	check(t, echoes(conn))

	client := g.client("")
	events := must(client.Get("https://web.test/events"))
	defer events.Body.Close()
	want(t, "protocol", events.ProtoMajor, 2)
	want(t, "event", must(bufio.NewReader(events.Body).ReadString('\n')), "first\n")
	counted := must(client.Post("https://web.test/count", "", io.LimitReader(rand.Reader, 4<<20)))
	defer counted.Body.Close()
	want(t, "upload", string(must(io.ReadAll(counted.Body))), "4194304\n")
}
