// Package internet stands in for the world outside the host. Its servers run in
// a network namespace of their own, wired to one that has nothing else, so no
// packet of a test can leave the machine.
package internet

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"hutch/test/harness"
)

// The addresses of the test hosts. Hutch takes the documentation range for public.
const (
	// Host and HostPrivate belong to the machine that Hutch runs on.
	Host        = "203.0.113.1"
	HostPrivate = "10.9.0.1"
	// These serve HTTP, HTTPS and an echo on port 7.
	Web     = "203.0.113.10"
	Other   = "203.0.113.11"
	Private = "10.9.0.10"
	DNS     = "203.0.113.53"
	Proxy   = "203.0.113.80"
)

// Internet is the set of test hosts.
type Internet struct {
	// Mux adds paths to the web servers, which answer the rest with a Request.
	Mux *http.ServeMux
	// CA signed the servers' certificate, and lies in CAFile too.
	CA, CAFile string

	netns       string
	certificate tls.Certificate

	mu      sync.Mutex
	names   map[string][]string
	visits  map[string]int
	queries []string
	records []dns.RR
}

// NewNamespace makes a network namespace with only loopback, and returns a path
// that names it until the test ends.
func NewNamespace(t testing.TB) string {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	must(t, err)
	defer home.Close()
	made, err := netns.New()
	must(t, err)
	t.Cleanup(func() { _ = made.Close() })
	must(t, errors.Join(netlink.LinkSetUp(&netlink.Device{Name: "lo"}), netns.Set(home)))
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(made))
}

// Attach starts the test hosts and wires them to the namespace at a path, or to
// the current one if that is empty.
func Attach(t testing.TB, host string) *Internet {
	t.Helper()
	i := &Internet{Mux: http.NewServeMux(), netns: NewNamespace(t), visits: map[string]int{}, names: map[string][]string{
		"web.test": {Web}, "api.web.test": {Web}, "other.test": {Other}, "private.test": {Private}, "proxy.test": {Proxy},
	}}
	outside, err := netns.GetFromPath(i.netns)
	must(t, err)
	defer outside.Close()
	must(t, harness.InNetns(host, func() error {
		if links, err := netlink.LinkList(); err != nil || len(links) != 1 {
			return errors.Join(err, errors.New("the test hosts may be wired only to a namespace with nothing but loopback"))
		}
		pair := netlink.NewVeth(netlink.LinkAttrs{Name: "wire"})
		pair.PeerName, pair.PeerNamespace = "wire", netlink.NsFd(outside)
		return errors.Join(netlink.LinkAdd(pair), configureWire(Host, HostPrivate))
	}))
	t.Cleanup(func() {
		must(t, harness.InNetns(host, func() error { return netlink.LinkDel(&netlink.Device{Name: "wire"}) }))
	})
	must(t, harness.InNetns(i.netns, func() error { return configureWire(Web, Other, Private, DNS, Proxy) }))
	i.makeCertificates(t)
	i.serveWeb(t)
	i.serveDNS(t)
	return i
}

func configureWire(addresses ...string) error {
	wire, err := netlink.LinkByName("wire")
	if err != nil {
		return err
	}
	for _, address := range addresses {
		err = errors.Join(err, netlink.AddrAdd(wire, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address).To4(), Mask: net.CIDRMask(24, 32)}}))
	}
	return errors.Join(err, netlink.LinkSetUp(wire))
}

// Listen opens a TCP port of the test hosts.
func (i *Internet) Listen(t testing.TB, address string) net.Listener {
	t.Helper()
	var listener net.Listener
	must(t, harness.InNetns(i.netns, func() (err error) {
		listener, err = net.Listen("tcp4", address)
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	return counting{listener, i}
}

// Visits counts the TCP connections that have reached an address.
func (i *Internet) Visits(address string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.visits[address]
}

type counting struct {
	net.Listener
	internet *Internet
}

func (c counting) Accept() (net.Conn, error) {
	conn, err := c.Listener.Accept()
	if err == nil {
		c.internet.mu.Lock()
		defer c.internet.mu.Unlock()
		c.internet.visits[ipOf(conn.LocalAddr().String())]++
	}
	return conn, err
}

// Serve runs handle for each connection, and then closes it.
func Serve(listener net.Listener, handle func(net.Conn)) {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

func ipOf(address string) string { return netip.MustParseAddrPort(address).Addr().String() }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
