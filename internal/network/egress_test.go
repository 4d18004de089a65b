package network

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"

	"hutch/internal/gen/nodev1"
	"hutch/internal/share"
	"hutch/internal/tunnel"
	"hutch/test/harness"
	"hutch/test/internet"
)

func TestReachesThePublicInternet(t *testing.T) {
	g, _ := online(t, Config{}, &nodev1.Policy{})
	want(t, "HTTP client", g.get("http://web.test").Client, internet.Host)
	want(t, "HTTPS server", g.get("https://other.test").Server, internet.Other)

	// Each side's end of file arrives, after all its bytes.
	conn, sent := g.echo(internet.Web), make([]byte, 8<<20)
	must(rand.Read(sent))
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	want(t, "the echo is whole", bytes.Equal(must(io.ReadAll(conn)), sent), true)

	g.wantRefused(internet.Web+":9", "203.0.113.10:9: it could not be reached: connect: connection refused")
}

func TestDNS(t *testing.T) {
	g, _ := online(t, Config{}, &nodev1.Policy{})
	for _, network := range []string{"udp4", "tcp4"} {
		for _, server := range []string{nodeAddr.String(), internet.DNS} {
			want(t, "address", g.ask(network, server, "web.test", dns.TypeA).Answer[0].(*dns.A).A.String(), internet.Web)
			want(t, "text", g.ask(network, server, "web.test", dns.TypeTXT).Answer[0].(*dns.TXT).Txt[0], "hello")
			want(t, "a missing name", g.ask(network, server, "missing.test", dns.TypeA).Rcode, dns.RcodeNameError)
		}
	}
	want(t, "another case", g.lookUp("WEB.Test"), internet.Web)
	want(t, "IPv6", len(g.ask("udp4", nodeAddr.String(), "web.test", dns.TypeAAAA).Answer), 0)
	want(t, "a private name", g.lookUp("private.test"), "")
	g.wantLog("lookup of private.test.: the address of private.test is a private address")
	want(t, "a private server", g.ask("udp4", internet.Private, "web.test", dns.TypeA).Rcode, dns.RcodeRefused)
}

func TestOtherUDPFailsAtOnce(t *testing.T) {
	g, _ := online(t, Config{}, &nodev1.Policy{})
	for range 20 {
		if err := echoes(must(g.dial("udp4", internet.Web+":443"))); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("got %v", err)
		}
	}
	g.wantLog("refused UDP to 203.0.113.10:443")
}

func TestSomePlacesAreNeverReachable(t *testing.T) {
	g, world := online(t, Config{}, &nodev1.Policy{AllowRanges: everything, AllowDomains: []string{"*"}})
	onHost := must(net.Listen("tcp4", ":7"))
	defer onHost.Close()
	neighbour := newGuest(t, g.network)
	inNeighbour := neighbour.listen(":7")

	g.wantRefused(internet.Host+":7", "203.0.113.1 is the host's own address")
	g.wantRefused(internet.HostPrivate+":7", "10.9.0.1 is a private address")
	g.wantRefused(internet.Private+":7", "10.9.0.10 is a private address")
	g.wantRefused(nodeAddr.String()+":7", "169.254.77.1 is a loopback, link-local or reserved address")
	g.wantRefused(nodeAddr.String()+":1", "169.254.77.1:1:")
	if _, err := g.dialWith(&net.Dialer{Timeout: 100 * time.Millisecond}, "tcp4", neighbour.Name()+":7"); err == nil {
		t.Error("reached another guest")
	}
	for _, listener := range []net.Listener{onHost, inNeighbour} {
		check(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(10*time.Millisecond)))
		if _, err := listener.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("something connected to %v: %v", listener.Addr(), err)
		}
	}
	want(t, "visits to the private host", world.Visits(internet.Private), 0)
}

func TestOperatorOpensAndBlocksRanges(t *testing.T) {
	cfg := Config{AllowPrivate: mustRanges("10.9.0.0/24"), Block: mustRanges(internet.Other + "/32")}
	g, _ := online(t, cfg, &nodev1.Policy{})
	want(t, "server", g.get("http://private.test").Server, internet.Private)
	g.wantRefused(internet.HostPrivate+":7", "10.9.0.1 is the host's own address")
	g.wantRefused(internet.Other+":7", "blocked by the operator")
	g.setPolicy(&nodev1.Policy{DenyRanges: everything})
	g.wantRefused(internet.Private+":7", "policy denies it")
}

func TestNothingGetsOutWithoutAPolicyOrAServer(t *testing.T) {
	world, dir := internet.Attach(t, ""), t.TempDir()
	g := newGuest(t, open(t, dir, Config{}))
	g.setPolicy(nil)
	g.wantRefused(internet.Other+":7", "no network policy")
	want(t, "lookup", g.lookUp("other.test"), "")

	g.setPolicy(&nodev1.Policy{})
	conn := g.echo(internet.Web)
	check(t, g.network.Close(true))
	wantReset(t, echoes(conn))
	_, err := g.dial("tcp4", internet.Other+":7")
	wantReset(t, err)

	g.Link = must(open(t, dir, Config{}).Adopt(g.Name()))
	// Connections that come before the policy wait for it.
	allowed, denied := must(g.dial("tcp4", internet.Web+":7")), must(g.dial("tcp4", internet.Other+":7"))
	for g.network.descriptors.Used() < 2*flowDescriptors {
		time.Sleep(time.Millisecond)
	}
	g.setPolicy(&nodev1.Policy{DenyRanges: []string{internet.Other + "/32"}})
	check(t, echoes(allowed))
	wantReset(t, echoes(denied))
	want(t, "visits", world.Visits(internet.Other), 0)
	want(t, "asked", world.WasAsked("other.test"), false)
}

func TestInternetOff(t *testing.T) {
	g, world := online(t, Config{}, &nodev1.Policy{DenyRanges: []string{"0.0.0.0/1", "128.0.0.0/1"}, AllowRanges: []string{internet.Web + "/32"}})
	g.echo(internet.Web)
	g.wantRefused(internet.Other+":7", "refused connection to 203.0.113.11:7: the sandbox's network policy denies it")
	want(t, "lookup", g.lookUp("web.test"), "")
	want(t, "lookup elsewhere", g.ask("udp4", internet.DNS, "web.test", dns.TypeA).Rcode, dns.RcodeRefused)
	want(t, "asked", world.WasAsked("web.test"), false)
}

func TestDomainList(t *testing.T) {
	p := onlyDomains("*.web.test", "rebound.test")
	p.DnsServers = []string{internet.DNS}
	g, world := online(t, Config{}, p)
	for _, url := range []string{"http://api.web.test", "https://API.web.test"} {
		want(t, "server", g.get(url).Server, internet.Web)
		// The address that the guest picks counts for nothing.
		want(t, "server under a forged name", must(fetch(g.client(internet.Other), url)).Server, internet.Web)
	}
	for _, url := range []string{"http://web.test", "https://web.test", "https://other.test", "http://" + internet.Other, "http://api.web.test:7"} {
		if _, err := fetch(g.client(internet.Other), url); err == nil {
			t.Errorf("reached %s", url)
		}
	}
	g.wantLog("refused connection to other.test (203.0.113.11:443): the sandbox's network policy denies it")

	client := g.client("")
	must(fetch(client, "http://api.web.test"))
	_, err := fetch(client, "http://api.web.test", "Host", "other.test")
	wantError(t, err, "421")

	for _, name := range []string{"leak.test", "web.test", `leak\.api\.web.test`} {
		for _, network := range []string{"udp4", "tcp4"} {
			for _, server := range []string{nodeAddr.String(), internet.DNS} {
				want(t, name, g.ask(network, server, name, dns.TypeTXT).Rcode, dns.RcodeNameError)
			}
		}
		want(t, "asked for "+name, world.WasAsked(name), false)
	}
	want(t, "answers of a listed server", len(g.ask("udp4", internet.DNS, "api.web.test", dns.TypeA).Answer), 1)

	world.SetName("rebound.test", internet.Web)
	address := g.lookUp("rebound.test")
	for rebound, kind := range map[string]string{internet.Private: "a private", internet.Host: "the host's", "127.0.0.1": "a loopback"} {
		world.SetName("rebound.test", rebound)
		if _, err := fetch(g.client(address), "http://rebound.test"); err == nil {
			t.Errorf("reached %s", rebound)
		}
		g.wantLog("rebound.test (203.0.113.10:80): the address of rebound.test is " + kind)
	}
	want(t, "visits", world.Visits(internet.Other)+world.Visits(internet.Private), 0)
}

func TestForgedSourceGainsNothing(t *testing.T) {
	free, world := online(t, Config{}, &nodev1.Policy{})
	confined := newGuest(t, free.network)
	confined.setPolicy(&nodev1.Policy{DenyRanges: everything})
	handle := must(netlink.NewHandleAt(confined.ns))
	defer handle.Close()
	for _, source := range []netip.Addr{free.alias, netip.MustParseAddr(internet.Host)} {
		check(t, handle.AddrAdd(must(handle.LinkByName(guestDevice)), &netlink.Addr{IPNet: ipNet(source, 32)}))
		if _, err := confined.dialWith(&net.Dialer{LocalAddr: &net.TCPAddr{IP: source.AsSlice()}, Timeout: 100 * time.Millisecond}, "tcp4", internet.Other+":7"); err == nil {
			t.Errorf("connected as %v", source)
		}
		udp := must(confined.dialWith(&net.Dialer{LocalAddr: &net.UDPAddr{IP: source.AsSlice()}}, "udp4", nodeAddr.String()+":53"))
		must(udp.Write(must(new(dns.Msg).SetQuestion("leak.test.", dns.TypeA).Pack())))
	}
	want(t, "the free guest's lookup", free.lookUp("web.test"), internet.Web)
	want(t, "asked", world.WasAsked("leak.test"), false)
	want(t, "visits", world.Visits(internet.Other), 0)
}

func TestTighteningCutsOnlyWhatItForbids(t *testing.T) {
	g, _ := online(t, Config{}, &nodev1.Policy{})
	kept, cut := g.echo(internet.Web), g.echo(internet.Other)
	g.setPolicy(&nodev1.Policy{DenyRanges: []string{internet.Other + "/32"}})
	wantReset(t, echoes(cut))
	check(t, echoes(kept))
	g.wantLog("cut the connection to 203.0.113.11:7")

	g.setPolicy(onlyDomains("web.test", "other.test"))
	var downloads []io.Reader
	for _, url := range []string{"https://web.test/mib/32", "http://other.test/mib/512"} {
		response := must(g.client("").Get(url))
		defer response.Body.Close()
		downloads = append(downloads, response.Body)
	}
	g.setPolicy(onlyDomains("web.test"))
	want(t, "bytes", must(io.Copy(io.Discard, downloads[0])), 32<<20)
	_, err := io.Copy(io.Discard, downloads[1])
	wantReset(t, err)
}

func TestCutDownloadDoesNotLookWhole(t *testing.T) {
	g, world := online(t, Config{}, &nodev1.Policy{})
	internet.Serve(world.Listen(t, ":8"), func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		_, _ = io.WriteString(conn, "half")
		tunnel.Reset(conn)
	})
	conn := must(g.dial("tcp4", internet.Web+":8"))
	must(conn.Write([]byte("?")))
	_, err := io.ReadAll(conn)
	wantReset(t, err)
}

func TestConnectionLimit(t *testing.T) {
	g, _ := online(t, Config{MaxConnections: 2}, &nodev1.Policy{})
	first := g.echo(internet.Web)
	g.echo(internet.Web)
	g.wantRefused(internet.Web+":7", "limit of 2 connections")
	other := newGuest(t, g.network)
	other.setPolicy(&nodev1.Policy{})
	other.echo(internet.Web)

	check(t, first.Close())
	other.Release()
	for g.network.descriptors.Used() > flowDescriptors {
		time.Sleep(time.Millisecond)
	}
	g.echo(internet.Web)
}

func TestOneTeamCannotUseUpTheHostsConnections(t *testing.T) {
	internet.Attach(t, "")
	n := open(t, t.TempDir(), Config{})
	// The lock orders this before the listeners' next look at it.
	n.mu.Lock()
	n.descriptors = share.NewPool(8 * flowDescriptors)
	n.mu.Unlock()
	var guests [3]*guest
	for i, team := range []string{"greedy", "greedy", "modest"} {
		guests[i] = newGuest(t, n)
		guests[i].setPolicy(&nodev1.Policy{Team: team})
	}
	for i := range 6 {
		guests[i%2].echo(internet.Web)
	}
	guests[0].wantRefused(internet.Web+":7", "team has reached its share")
	guests[2].echo(guests[2].lookUp("web.test"))
	for _, g := range guests {
		g.Release()
	}
	harness.Eventually(t, func() error {
		if used := n.descriptors.Used(); used != 0 {
			return fmt.Errorf("%d descriptors were never given back", used)
		}
		return nil
	})
}

func TestInternalRecordsStayHidden(t *testing.T) {
	world := internet.Attach(t, "")
	world.SetName("ns.corp.test", internet.Private)
	world.AddRecords(t,
		"test. NS web.test.", "corp.test. NS ns.corp.test.", "corp.test. SOA ns.corp.test. root.corp.test. 1 1 1 1 1",
		`_key.corp.test. TXT "internal"`, "_ldap._tcp.corp.test. SRV 0 0 389 ns.corp.test.",
		"_db._tcp.web.test. SRV 0 0 1 private.test.", "alias.test. CNAME private.test.", `unzoned.internal. TXT "internal"`,
		"10.0.9.10.in-addr.arpa. PTR private.test.", "10.113.0.203.in-addr.arpa. PTR web.test.",
		`_dmarc.web.test. TXT "public"`, "_sip._tcp.web.test. SRV 0 0 1 other.test.", "mail.test. MX 1 other.test.")
	type question struct {
		name string
		kind uint16
	}
	internal := []question{
		{"private.test", dns.TypeA}, {"private.test", dns.TypeTXT}, {"corp.test", dns.TypeNS}, {"corp.test", dns.TypeSOA},
		{"_key.corp.test", dns.TypeTXT}, {"_ldap._tcp.corp.test", dns.TypeSRV}, {"_db._tcp.web.test", dns.TypeSRV},
		{"alias.test", dns.TypeCNAME}, {"10.0.9.10.in-addr.arpa", dns.TypePTR},
	}
	public := []question{
		{"web.test", dns.TypeTXT}, {"_dmarc.web.test", dns.TypeTXT}, {"_sip._tcp.web.test", dns.TypeSRV},
		{"mail.test", dns.TypeMX}, {"test", dns.TypeNS}, {"10.113.0.203.in-addr.arpa", dns.TypePTR},
	}
	closed, opened := newGuest(t, open(t, t.TempDir(), Config{})), newGuest(t, open(t, t.TempDir(), Config{AllowPrivate: mustRanges("10.9.0.0/24")}))
	closed.setPolicy(&nodev1.Policy{})
	opened.setPolicy(&nodev1.Policy{})
	ask := func(g *guest, q question) *dns.Msg { return g.ask("udp4", nodeAddr.String(), q.name, q.kind) }
	// An empty answer would show that the name exists.
	for _, q := range append(internal, question{"unzoned.internal", dns.TypeTXT}, question{"_key.corp.test", dns.TypeMX}) {
		if reply := ask(closed, q); reply.Rcode != dns.RcodeNameError || len(reply.Answer)+len(reply.Ns) > 0 {
			t.Errorf("a guest read\n%v", reply)
		}
	}
	for g, questions := range map[*guest][]question{closed: public, opened: internal} {
		for _, q := range questions {
			if reply := ask(g, q); len(reply.Answer) == 0 {
				t.Errorf("a guest that may reach the place got\n%v", reply)
			}
		}
	}
	closed.wantLog("lookup of _key.corp.test.: the record is of an internal network")
	closed.logMu.Lock()
	defer closed.logMu.Unlock()
	// The guest named the address itself in the reverse lookup.
	want(t, "mentions of the private address in the log", strings.Count(closed.lines, internet.Private), 1)
}

func TestDialPublic(t *testing.T) {
	g, _ := online(t, Config{}, nil)
	conn := must(g.network.DialPublic(t.Context(), "tcp", "web.test:7"))
	defer conn.Close()
	check(t, echoes(conn))
	for _, host := range []string{"private.test", "localhost", "a.localhost", "127.0.0.1", "[::1]", "[::ffff:127.0.0.1]", internet.Host} {
		if _, err := g.network.DialPublic(t.Context(), "tcp", host+":7"); !errors.Is(err, ErrBlocked) {
			t.Errorf("%s gave %v", host, err)
		}
	}
}
