package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"hutch/internal/gen/nodev1"
	"hutch/test/harness"
	"hutch/test/internet"
)

const patience = time.Minute

// The tests run in a namespace that leads nowhere but to their own hosts.
func TestMain(m *testing.M) { harness.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, cfg Config) *Network {
	t.Helper()
	cfg.DNSServers = append(cfg.DNSServers, internet.DNS)
	n, err := Open(dir, cfg)
	check(t, err)
	t.Cleanup(func() { check(t, n.Close(false)) })
	return n
}

// online gives a guest with a policy, and the hosts around it.
func online(t testing.TB, cfg Config, p *nodev1.Policy) (*guest, *internet.Internet) {
	t.Helper()
	world := internet.Attach(t, "")
	cfg.CAFile = world.CAFile
	g := newGuest(t, open(t, t.TempDir(), cfg))
	g.setPolicy(p)
	return g, world
}

var everything = []string{"0.0.0.0/0"}

func onlyDomains(domains ...string) *nodev1.Policy {
	return &nodev1.Policy{DenyRanges: everything, AllowDomains: domains}
}

// guest stands in for a sandbox: the host's kernel runs its end of the link.
type guest struct {
	*Link
	t     testing.TB
	ns    netns.NsHandle
	roots *x509.CertPool

	logMu sync.Mutex
	lines string
}

func newGuest(t testing.TB, n *Network) *guest {
	t.Helper()
	link, err := n.Acquire()
	check(t, err)
	g := &guest{Link: link, t: t, ns: must(netns.GetFromPath(namespacePath(link.veth.ns))), roots: x509.NewCertPool()}
	t.Cleanup(func() { _ = g.ns.Close() })
	// The host's kernel stands in for the guest's.
	end, index := must(netlink.NewHandleAt(g.ns)), link.veth.guestIndex
	defer end.Close()
	check(t, errors.Join(
		end.LinkSetUp(device(loopbackIndex)),
		end.AddrReplace(device(index), &netlink.Addr{IPNet: ipNet(guestAddr, 30)}),
		end.NeighSet(neighbour(index, nodeAddr, nodeMAC)),
		end.RouteReplace(&netlink.Route{LinkIndex: index, Gw: nodeAddr.AsSlice()})))
	return g
}

func (g *guest) setPolicy(p *nodev1.Policy) {
	g.t.Helper()
	g.roots.AppendCertsFromPEM(g.network.TrustedCertificates(p))
	check(g.t, g.SetPolicy(p, func(reason string) {
		g.logMu.Lock()
		defer g.logMu.Unlock()
		g.lines += reason + "\n"
	}))
}

func (g *guest) wantLog(text string) {
	g.t.Helper()
	for deadline := time.Now().Add(patience / 4); ; time.Sleep(time.Millisecond) {
		g.logMu.Lock()
		lines := g.lines
		g.logMu.Unlock()
		if strings.Contains(lines, text) {
			return
		} else if time.Now().After(deadline) {
			g.t.Fatalf("the log lacks %q:\n%s", text, lines)
		}
	}
}

func (g *guest) listen(address string) (listener net.Listener) {
	g.t.Helper()
	check(g.t, inside(g.ns, func() (err error) {
		listener, err = net.Listen("tcp4", address)
		return err
	}))
	g.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (g *guest) dialWith(dialer *net.Dialer, network, address string) (conn net.Conn, err error) {
	err = inside(g.ns, func() error {
		conn, err = dialer.Dial(network, netip.MustParseAddrPort(address).String())
		return err
	})
	if err == nil {
		g.t.Cleanup(func() { _ = conn.Close() })
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

func (g *guest) dial(network, address string) (net.Conn, error) {
	return g.dialWith(&net.Dialer{Timeout: patience}, network, address)
}

func echoes(conn net.Conn) error {
	if _, err := conn.Write([]byte("ping")); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 4))
	return err
}

// echo opens a connection to the echo port of a host, and proves it.
func (g *guest) echo(host string) net.Conn {
	g.t.Helper()
	conn, err := g.dial("tcp4", host+":7")
	check(g.t, err)
	check(g.t, echoes(conn))
	return conn
}

func wantReset(t testing.TB, err error) {
	t.Helper()
	if !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.EPIPE) {
		t.Fatalf("got %v, want a reset", err)
	}
}

func (g *guest) wantRefused(address, reason string) {
	g.t.Helper()
	conn, err := g.dial("tcp4", address)
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	wantReset(g.t, err)
	g.wantLog(reason)
}

func (g *guest) ask(network, server, name string, kind uint16) *dns.Msg {
	g.t.Helper()
	conn, err := g.dial(network, server+":53")
	check(g.t, err)
	query, wait := new(dns.Msg).SetQuestion(name+".", kind), map[string]time.Duration{"udp4": 2 * time.Second, "tcp4": patience}[network]
	// Like any resolver, this asks again over UDP.
	for deadline := time.Now().Add(patience); ; {
		reply, _, err := (&dns.Client{Timeout: wait}).ExchangeWithConn(query, &dns.Conn{Conn: conn})
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().After(deadline) {
			check(g.t, err)
			return reply
		}
	}
}

// lookUp gives a name's first address, or "".
func (g *guest) lookUp(name string) string {
	g.t.Helper()
	for _, record := range g.ask("udp4", nodeAddr.String(), name, dns.TypeA).Answer {
		return record.(*dns.A).A.String()
	}
	return ""
}

// client connects to an address whatever the URL says, or to what DNS gives if that is "".
func (g *guest) client(address string) *http.Client {
	return &http.Client{Timeout: 2 * patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: g.roots}, ForceAttemptHTTP2: true,
		DialContext: func(_ context.Context, _, to string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(to)
			if address != "" {
				host = address
			} else if host = g.lookUp(host); host == "" {
				return nil, errNoSuchName
			}
			return g.dial("tcp4", net.JoinHostPort(host, port))
		},
	}}
}

// fetch sends a GET with headers given as names and values in turn.
func fetch(client *http.Client, url string, headers ...string) (seen internet.Request, err error) {
	request := must(http.NewRequest(http.MethodGet, url, nil))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		return seen, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return seen, errors.Join(err, fmt.Errorf("%s: %s", response.Status, body))
	}
	return seen, json.Unmarshal(body, &seen)
}

func (g *guest) get(url string, headers ...string) internet.Request {
	g.t.Helper()
	seen, err := fetch(g.client(""), url, headers...)
	check(g.t, err)
	return seen
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one that says %q", err, text)
	}
}
