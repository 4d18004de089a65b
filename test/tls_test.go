package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hutch/test/harness"
)

const tlsName = "hutch.localhost"

// tlsSite is a port, and a directory that stands for /etc/hutch, with certificates
// from an authority of its own.
type tlsSite struct {
	dir, port    string
	authority    *x509.Certificate
	authorityKey *ecdsa.PrivateKey
}

func newTLSSite(t *testing.T) *tlsSite {
	site := &tlsSite{dir: t.TempDir(), port: harness.NextPort()}
	site.authority, site.authorityKey = site.sign(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Hutch tests"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	site.write(t, "ca.pem", pemText("CERTIFICATE", site.authority.Raw))
	site.write(t, "hosts", "127.0.0.1 localhost "+tlsName+"\n")
	site.renew(t)
	return site
}

func (site *tlsSite) path(name string) string { return filepath.Join(site.dir, name) }
func (site *tlsSite) listen() string          { return "127.0.0.1:" + site.port }
func (site *tlsSite) domain() string          { return tlsName + ":" + site.port }

func (site *tlsSite) write(t *testing.T, name, text string) string {
	noError(t, os.WriteFile(site.path(name), []byte(text), 0o700))
	return site.path(name)
}

func pemText(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (site *tlsSite) sign(t *testing.T, template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	noError(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	parent, parentKey := site.authority, site.authorityKey
	if parent == nil {
		parent, parentKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	noError(t, err)
	certificate, err := x509.ParseCertificate(der)
	noError(t, err)
	return certificate, key
}

// renew writes a new cert.pem and key.pem.
func (site *tlsSite) renew(t *testing.T) *x509.Certificate {
	leaf, key := site.sign(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: tlsName}, DNSNames: []string{tlsName, "*." + tlsName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	der, err := x509.MarshalPKCS8PrivateKey(key)
	noError(t, err)
	site.write(t, "cert.pem", pemText("CERTIFICATE", leaf.Raw))
	site.write(t, "key.pem", pemText("PRIVATE KEY", der))
	return leaf
}

func (site *tlsSite) trust(t *testing.T) *tls.Config {
	authorities, err := os.ReadFile(site.path("ca.pem"))
	noError(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authorities)
	return config
}

// served gives the certificate for a name, if ca.pem vouches for it.
func (site *tlsSite) served(t *testing.T, name string) (*x509.Certificate, error) {
	config := site.trust(t)
	config.ServerName = name
	conn, err := tls.Dial("tcp", site.listen(), config)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

// runClient runs a program that trusts ca.pem and finds tlsName on loopback.
func (site *tlsSite) runClient(t *testing.T, s *harness.Server, command ...string) string {
	t.Helper()
	return s.Output(t, "unshare", slices.Concat([]string{
		"--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec env "$@"`, site.path("hosts"),
		"NODE_EXTRA_CA_CERTS=" + site.path("ca.pem"), "SSL_CERT_FILE=" + site.path("ca.pem"), "no_proxy=*",
	}, command)...)
}

func (site *tlsSite) wantSDKsToWork(t *testing.T, s *harness.Server) {
	t.Helper()
	exports := s.Output(t, "hutch", "env")
	for _, name := range []string{"API", "SANDBOX", "VOLUME_API"} {
		wantWithin(t, exports, fmt.Sprintf("E2B_%s_URL=https://%s\n", name, site.domain()))
	}
	wantWithin(t, exports, "E2B_DOMAIN="+site.domain()+"\n")
	site.runClient(t, s, "node", "--test", "--test-reporter=spec", "--test-timeout=120000", "--test-force-exit", "test/js/secure/sdk.js")
	site.runClient(t, s, "pytest", "--quiet", "--tb=short", "test/python/secure.py")
}

// example gives the block of docs/tls.md that begins so, with this site's paths and name.
func (site *tlsSite) example(t *testing.T, beginning string, replacements ...string) string {
	page, err := os.ReadFile(harness.Path("docs", "tls.md"))
	noError(t, err)
	language, start, _ := strings.Cut(beginning, "\n")
	found := regexp.MustCompile("(?s)```" + language + "\n(" + regexp.QuoteMeta(start) + ".*?)```").FindSubmatch(page)
	if found == nil {
		t.Fatalf("docs/tls.md has no block %q", beginning)
	}
	return strings.NewReplacer(append(replacements, "/etc/hutch", site.dir, "hutch.example.com", tlsName)...).Replace(string(found[1]))
}

// runPeer runs a server until the test ends or stop is called.
func (site *tlsSite) runPeer(t *testing.T, address string, command ...string) (stop func()) {
	var output strings.Builder
	cmd := exec.Command("env", append([]string{"-i", "HOME=" + site.dir, "PATH=/usr/sbin:" + os.Getenv("PATH")}, command...)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &output, &output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	noError(t, cmd.Start())
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Logf("%s printed:\n%s", command, &output)
		}
	})
	harness.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return stop
}

func TestTLSFromFiles(t *testing.T) {
	t.Parallel()
	site, metrics := newTLSSite(t), "127.0.0.1:"+harness.NextPort()
	s := harness.Start(t, harness.Options{Listen: site.listen(), Args: []string{
		"--domain", site.domain(), "--tls-cert", site.path("cert.pem"), "--tls-key", site.path("key.pem"), "--metrics-listen", metrics, "--pool-size=0",
	}})
	site.wantSDKsToWork(t, s)
	wantWithin(t, s.Output(t, "hutch", "teams", "list"), "default")
	wantWithin(t, site.runClient(t, s, "curl", "-sI", "--cacert", site.path("ca.pem"), "https://"+site.domain()+"/health"), "HTTP/2 200")

	first, err := site.served(t, tlsName)
	noError(t, err)
	wantWithin(t, scrape(t, s, metrics), fmt.Sprintf(`expiry_timestamp_seconds{names="%[1]s,*.%[1]s"} %g`, tlsName, float64(first.NotAfter.Unix())))
	site.write(t, "key.pem", "half written")
	harness.Eventually(t, func() error {
		if leaf, err := site.served(t, tlsName); err != nil || !leaf.Equal(first) {
			t.Fatalf("the last good certificate is not served: %v", err)
		}
		return contains(s.Log(), "cannot be reloaded")
	})

	second := site.renew(t)
	text, err := os.ReadFile(site.path("cert.pem"))
	noError(t, err)
	site.write(t, "cert.pem", "\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n"))
	site.awaitCertificate(t, second.Equal)
}

func (site *tlsSite) awaitCertificate(t *testing.T, wanted func(*x509.Certificate) bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		leaf, err := site.served(t, tlsName)
		if err == nil && !wanted(leaf) {
			err = fmt.Errorf("certificate %x is still served", leaf.SerialNumber)
		}
		return err
	})
}

func TestTLSBehindAProxy(t *testing.T) {
	t.Parallel()
	site := newTLSSite(t)
	s := harness.Start(t, harness.Options{Args: []string{"--url", "https://" + site.domain() + "/", "--pool-size=0"}})
	upstream := strings.TrimPrefix(s.URL, "http://")

	t.Run("caddy", func(t *testing.T) {
		config := fmt.Sprintf("{\nadmin off\nauto_https disable_redirects\nocsp_stapling off\ndefault_bind 127.0.0.1\nhttps_port %s\n}\n%s",
			site.port, site.example(t, "caddyfile\n", "127.0.0.1:3773", upstream))
		site.runPeer(t, site.listen(), "caddy", "run", "--config", site.write(t, "Caddyfile", config))
		site.wantSDKsToWork(t, s)
	})
	t.Run("nginx", func(t *testing.T) {
		config := "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;\n"
		for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
			config += kind + "_temp_path temporary;\n"
		}
		config += site.example(t, "nginx\n", "127.0.0.1:3773", upstream, "443", site.listen()) + "}"
		site.runPeer(t, site.listen(), "nginx", "-e", "stderr", "-p", site.dir, "-c", site.write(t, "nginx.conf", config))
		site.wantSDKsToWork(t, s)
	})
}

func TestTLSIsNeededBeyondLoopback(t *testing.T) {
	t.Parallel()
	// The tests' network namespace has only loopback, whatever the server listens on.
	port := harness.NextPort()
	s := harness.Start(t, harness.Options{Listen: ":" + port, Args: []string{"--plain-http", "--pool-size=0"}})
	s.API(t, http.MethodGet, "/v2/sandboxes", nil).Want(http.StatusOK)

	site := newTLSSite(t)
	acme := "--acme --acme-directory=https://" + site.listen()
	for flags, want := range map[string]string{
		"--listen=:0":                    "would cross the network unencrypted",
		"--listen=[::]:0":                "would cross the network unencrypted",
		"--url=https://hutch.test/hutch": "with no path",
		"--tls-cert=cert.pem":            "go together",
		acme:                             "needs a DNS name",
		acme + " --domain=hutch.test --acme-dns-hook=/missing":                     "--acme-dns-hook: ",
		"--tls-cert=" + site.path("ca.pem") + " --tls-key=" + site.path("key.pem"): "are not a certificate and its key",
	} {
		args := append([]string{"serve", "--data-dir", t.TempDir(), "--listen=127.0.0.1:0"}, strings.Fields(flags)...)
		wantWithin(t, s.Refusal(t, "hutch", args...), want)
	}
}
