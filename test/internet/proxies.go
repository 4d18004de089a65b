package internet

import (
	"context"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"hutch/test/harness"
)

// What both proxies demand.
const (
	ProxyUser     = "alice"
	ProxyPassword = "wonderland"
)

// The addresses of the SOCKS5 server, plain and behind TLS.
const (
	Socks    = Proxy + ":1080"
	SocksTLS = "proxy.test:1443"
)

// StartSocks runs microsocks, which connects from Proxy, and returns a function
// that stops it.
func (i *Internet) StartSocks(t testing.TB) (stop func()) {
	t.Helper()
	hosts := filepath.Join(t.TempDir(), "hosts")
	must(t, os.WriteFile(hosts, []byte(Web+" web.test api.web.test\n"+Other+" only-the-proxy-knows.test\n"), 0o600))
	cmd := exec.Command("nsenter", "--net="+i.netns, "unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts,
		"microsocks", "-i", Proxy, "-p", "1080", "-b", Proxy, "-u", ProxyUser, "-P", ProxyPassword)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	harness.Eventually(t, func() error {
		conn, err := i.dialFromProxy(Socks)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	Serve(i.ListenTLS(t, Proxy+":1443"), func(conn net.Conn) {
		if socks, err := i.dialFromProxy(Socks); err == nil {
			join(conn, socks)
		}
	})
	return stop
}

// CompanyProxy is an HTTP proxy that connects from Proxy. Like most, it tunnels
// to any port but 80.
type CompanyProxy struct {
	URL string

	mu       sync.Mutex
	requests []string
}

// Saw reports whether the proxy has had a request such as "CONNECT web.test:443".
func (p *CompanyProxy) Saw(request string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.requests, request)
}

// StartCompanyProxy runs one on a private address.
func (i *Internet) StartCompanyProxy(t testing.TB) *CompanyProxy {
	t.Helper()
	p := &CompanyProxy{URL: "http://" + ProxyUser + ":" + ProxyPassword + "@" + Private + ":3128"}
	forward := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(_ context.Context, _, address string) (net.Conn, error) { return i.dialFromProxy(address) },
	}}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.requests = append(p.requests, r.Method+" "+r.RequestURI)
		p.mu.Unlock()
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(ProxyUser+":"+ProxyPassword)):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			forward.ServeHTTP(w, r)
		case r.URL.Port() == "80":
			w.WriteHeader(http.StatusForbidden)
		default:
			i.tunnel(w, r.Host)
		}
	})}
	listener := i.Listen(t, Private+":3128")
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return p
}

func (i *Internet) tunnel(w http.ResponseWriter, address string) {
	server, err := i.dialFromProxy(address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	client, _, _ := http.NewResponseController(w).Hijack()
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	join(client, server)
}

func (i *Internet) dialFromProxy(address string) (conn net.Conn, err error) {
	host, port, _ := net.SplitHostPort(address)
	i.mu.Lock()
	if addresses := i.names[host]; addresses != nil {
		host = addresses[0]
	}
	i.mu.Unlock()
	if net.ParseIP(host) == nil {
		return nil, &net.DNSError{Name: host, IsNotFound: true}
	}
	err = harness.InNetns(i.netns, func() error {
		conn, err = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(Proxy)}}).Dial("tcp4", net.JoinHostPort(host, port))
		return err
	})
	return conn, err
}

func join(a, b net.Conn) {
	defer a.Close()
	go func() {
		defer b.Close()
		_, _ = io.Copy(b, a)
	}()
	_, _ = io.Copy(a, b)
}
