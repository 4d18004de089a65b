package network

import (
	"testing"

	"hutch/internal/gen/nodev1"
	"hutch/test/internet"
)

func socksAt(address string) *nodev1.SocksProxy {
	return &nodev1.SocksProxy{Address: address, Username: internet.ProxyUser, Password: internet.ProxyPassword}
}

func TestSocks(t *testing.T) {
	g, world := online(t, Config{}, &nodev1.Policy{})
	stop := world.StartSocks(t)
	direct := g.echo(internet.Web)
	g.setPolicy(&nodev1.Policy{Proxy: socksAt(internet.Socks)})
	wantReset(t, echoes(direct))
	want(t, "client", g.get("https://web.test").Client, internet.Proxy)
	g.wantRefused(internet.Private+":7", "a private address")

	p := onlyDomains("only-the-proxy-knows.test")
	p.Proxy = socksAt(internet.SocksTLS)
	p.Proxy.Tls = &nodev1.ProxyTLS{Certificates: world.CA}
	g.setPolicy(p)
	seen := g.get("http://only-the-proxy-knows.test")
	want(t, "client", seen.Client, internet.Proxy)
	want(t, "server", seen.Server, internet.Other)

	visits := world.Visits(internet.Web)
	wrongPassword, wrongName := socksAt(internet.Socks), socksAt(internet.SocksTLS)
	wrongPassword.Password, wrongName.Tls = "wrong", &nodev1.ProxyTLS{ServerName: "wrong.test"}
	for reason, socks := range map[string]*nodev1.SocksProxy{
		"authentication failed":                 wrongPassword,
		"not wrong.test":                        wrongName,
		"10.9.0.10:1080: 10.9.0.10 is a privat": socksAt(internet.Private + ":1080"),
		"127.0.0.1 is a loopback":               socksAt("127.0.0.1:1080"),
		"203.0.113.1 is the host's":             socksAt(internet.Host + ":1080"),
	} {
		g.setPolicy(&nodev1.Policy{Proxy: socks})
		g.wantRefused(internet.Web+":7", reason)
	}
	stop()
	g.setPolicy(&nodev1.Policy{Proxy: socksAt(internet.Socks)})
	g.wantRefused(internet.Web+":7", "connection refused")
	want(t, "visits past a failing proxy", world.Visits(internet.Web), visits)
}

func TestCompanyProxy(t *testing.T) {
	world := internet.Attach(t, "")
	proxy := world.StartCompanyProxy(t)
	cfg := Config{Proxy: proxy.URL, CAFile: world.CAFile, NoProxy: mustRanges(internet.Other + "/32")}
	g := newGuest(t, open(t, t.TempDir(), cfg))
	g.setPolicy(&nodev1.Policy{})
	want(t, "HTTPS client", g.get("https://web.test").Client, internet.Proxy)
	want(t, "HTTP client", g.get("http://web.test/a?b").Client, internet.Proxy)
	want(t, "HTTP client by address", must(fetch(g.client(internet.Web), "http://"+internet.Web+"/c")).Client, internet.Proxy)
	want(t, "exempt client", g.get("http://other.test").Client, internet.Host)
	g.echo(internet.Web)
	for _, request := range []string{"CONNECT web.test:443", "GET http://web.test/a?b", "CONNECT 203.0.113.10:7"} {
		want(t, request, proxy.Saw(request), true)
	}
	// The proxy can reach private hosts, so a forged name must not get to it.
	want(t, "server under a forged name", must(fetch(g.client(internet.Web), "https://private.test")).Server, internet.Web)
	want(t, "server under a forged Host", must(fetch(g.client(internet.Web), "http://private.test")).Server, internet.Web)
	want(t, "server under a forged address", must(fetch(g.client(internet.Web), "http://"+internet.Private)).Server, internet.Web)
}

func TestCompanyProxyOnAHostWithoutDNS(t *testing.T) {
	world := internet.Attach(t, "")
	cfg := Config{Proxy: world.StartCompanyProxy(t).URL, CAFile: world.CAFile, DNSServers: []string{internet.Web}}
	n := must(Open(t.TempDir(), cfg))
	defer n.Close(false)
	g := newGuest(t, n)
	for _, p := range []*nodev1.Policy{{}, onlyDomains("web.test")} {
		g.setPolicy(p)
		want(t, "server", g.get("https://web.test").Server, internet.Web)
	}
	if _, err := fetch(g.client(placeholder.String()), "https://other.test"); err == nil {
		t.Error("reached a name that is not listed")
	}
}
