package network

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

// Nothing in this file dials or looks anything up.

func TestMetadataAndPublicAddresses(t *testing.T) {
	e := must(newExit(Config{AllowPrivate: mustRanges("100.64.0.0/10")}))
	defer e.close()
	p := must(parsePolicy(&nodev1.Policy{AllowRanges: everything}))
	route := func(address string) error {
		_, err := e.route(t.Context(), p, netip.AddrPortFrom(netip.MustParseAddr(address), httpPort), "")
		return err
	}
	for address := range strings.FieldsSeq(`169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 192.0.0.8
		0.0.0.0 127.0.0.53 10.0.0.1 172.31.255.255 192.168.1.1 224.0.0.1 240.0.0.1 255.255.255.255
		::1 fd00:ec2::254 fe80::1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe`) {
		want(t, address+" is blocked", errors.Is(route(address), ErrBlocked), true)
	}
	for address := range strings.FieldsSeq("1.1.1.1 8.8.8.8 172.32.0.1 169.255.0.1 223.255.255.254 100.64.0.1") {
		want(t, address, route(address), nil)
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	notPEM := filepath.Join(t.TempDir(), "ca")
	check(t, os.WriteFile(notPEM, []byte("text"), 0o600))
	for cause, cfg := range map[string]Config{
		"cannot open 169.254.0.0/16": {AllowPrivate: mustRanges("169.254.0.0/16")},
		"must be a URL":              {Proxy: "proxy:3128"},
		"no PEM certificate":         {CAFile: notPEM},
		"not an IP address":          {DNSServers: []string{"dns.test"}},
	} {
		_, err := Open(t.TempDir(), cfg)
		wantError(t, err, cause)
	}
}

func TestDomainPatterns(t *testing.T) {
	p := must(parsePolicy(onlyDomains("example.com", "*.example.org")))
	for name, listed := range map[string]bool{
		"example.com": true, "EXAMPLE.com.": true, "a.example.org": true, "a.b.example.org": true,
		"a.example.com": false, "example.org": false, "badexample.org": false, "example.org.evil.net": false,
		".example.org": false, "*.example.org": false, `a\.example.org`: false, "": false,
	} {
		want(t, name, p.listsDomain(sandbox.Hostname(name)), listed)
	}
	// A proxy would read these as addresses.
	for _, name := range []string{"127.0.0.1", "2130706433", "0x7f.0x1", "127.1", "::1"} {
		want(t, name, sandbox.Hostname(name), "")
	}
}

func TestClosedMeansThatEveryAddressIsDenied(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := new(nodev1.Policy)
		for range rapid.IntRange(0, 12).Draw(t, "count") {
			spec.DenyRanges = append(spec.DenyRanges,
				fmt.Sprintf("%d.0.0.0/%d", rapid.Byte().Draw(t, "address"), rapid.IntRange(1, 3).Draw(t, "bits")))
		}
		p, closed := must(parsePolicy(spec)), true
		for first := range 256 {
			closed = closed && !p.allowsAddr(netip.AddrFrom4([4]byte{byte(first)}))
		}
		if p.closed != closed {
			t.Fatalf("closed is %v for %v", p.closed, p.deny)
		}
	})
}

func TestRefusalsAreLimited(t *testing.T) {
	var log refusalLog
	now, written := time.Now(), 0
	for i := range 2000 {
		if log.admit(fmt.Sprint(i/2), now) != "" {
			written++
		}
	}
	want(t, "lines", written, refusalBurst)
	want(t, "the next line", log.admit("next", now.Add(time.Second)), "next (1800 earlier refusals were left out)")
}

// scripted is a connection that reads fixed bytes and records what is written.
type scripted struct {
	net.Conn
	in  *bytes.Reader
	out bytes.Buffer
}

func (c *scripted) Read(p []byte) (int, error)      { return c.in.Read(p) }
func (c *scripted) Write(p []byte) (int, error)     { return c.out.Write(p) }
func (c *scripted) SetReadDeadline(time.Time) error { return nil }

func FuzzPeekName(f *testing.F) {
	hello := &scripted{in: bytes.NewReader(nil)}
	_ = tls.Client(hello, &tls.Config{ServerName: "web.test"}).Handshake()
	f.Add(hello.out.Bytes(), uint16(httpsPort))
	f.Add([]byte("GET / HTTP/1.1\r\nHost: Web.test:80\r\n\r\nbody"), uint16(httpPort))
	f.Add([]byte("SSH-2.0-OpenSSH\r\n"), uint16(httpsPort))
	f.Fuzz(func(t *testing.T, sent []byte, port uint16) {
		conn := &scripted{in: bytes.NewReader(sent)}
		name, head, _ := peekName(conn, port)
		want(t, "name", sandbox.Hostname(name), name)
		want(t, "bytes taken", string(head), string(sent[:len(sent)-conn.in.Len()]))
		want(t, "bytes written", conn.out.Len(), 0)
	})
}

func FuzzAnswerPacket(f *testing.F) {
	f.Add(must(new(dns.Msg).SetQuestion("web.test.", dns.TypeA).SetEdns0(4096, true).Pack()))
	l := &Link{life: f.Context()}
	l.policy.Store(must(parsePolicy(onlyDomains())))
	f.Fuzz(func(t *testing.T, packet []byte) {
		if packet = l.answerPacket(nodeAddr, packet); packet != nil {
			var reply dns.Msg
			check(t, reply.Unpack(packet))
			want(t, "answers", len(reply.Answer), 0)
		}
	})
}

func FuzzProxyURL(f *testing.F) {
	for _, seed := range []string{"http://u:p@proxy", "https://[::1]", "socks5://a:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := parseProxyURL(text); err == nil && u != nil && u.Port() == "" {
			t.Errorf("%q gave %q, which cannot be dialled", text, u.Host)
		}
	})
}

// A reverse lookup is judged by the address that the host's servers would take it for.
func FuzzReversedAddr(f *testing.F) {
	for _, seed := range []string{"10.0.9.10.in-addr.arpa", "9.10.in-addr.arpa", "010.0.9.10.in-addr.arpa", "1.2.3.4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := sandbox.Hostname(text)
		if addr, ok := reversedAddr(name); ok {
			want(t, "the name of "+addr.String(), must(dns.ReverseAddr(addr.String())), name+".")
		}
	})
}
