package test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hutch/test/harness"
)

var updateSecret = base64.StdEncoding.EncodeToString([]byte("the key that signs DNS updates.."))

// zone serves tlsName, with every name at loopback, and takes signed updates.
type zone struct {
	address string
	mu      sync.Mutex
	texts   []*dns.TXT
}

func startZone(t *testing.T) *zone {
	z := &zone{address: "127.0.0.1:" + harness.NextPort()}
	packets, err := net.ListenPacket("udp", z.address)
	noError(t, err)
	streams, err := net.Listen("tcp", z.address)
	noError(t, err)
	t.Cleanup(func() { _, _ = packets.Close(), streams.Close() })
	for _, server := range []*dns.Server{{PacketConn: packets}, {Listener: streams}} {
		server.Handler, server.TsigSecret = z, map[string]string{"hutch.": updateSecret}
		server.MsgAcceptFunc = func(dns.Header) dns.MsgAcceptAction { return dns.MsgAccept }
		go func() { _ = server.ActivateAndServe() }()
	}
	return z
}

func (z *zone) ServeDNS(w dns.ResponseWriter, request *dns.Msg) {
	z.mu.Lock()
	defer z.mu.Unlock()
	reply, question := new(dns.Msg).SetReply(request), request.Question[0]
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	switch signature := request.IsTsig(); {
	case request.Opcode == dns.OpcodeUpdate && (signature == nil || w.TsigStatus() != nil):
		reply.Rcode = dns.RcodeRefused
	case request.Opcode == dns.OpcodeUpdate:
		for _, record := range request.Ns {
			text := record.(*dns.TXT)
			z.texts = slices.DeleteFunc(z.texts, func(old *dns.TXT) bool { return slices.Equal(old.Txt, text.Txt) })
			if text.Hdr.Class == dns.ClassINET {
				z.texts = append(z.texts, text)
			}
		}
		reply.SetTsig(signature.Hdr.Name, signature.Algorithm, signature.Fudge, time.Now().Unix())
	case question.Qtype == dns.TypeA:
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
	case question.Qtype == dns.TypeSOA && question.Name == tlsName+".":
		reply.Answer = []dns.RR{&dns.SOA{Hdr: header, Ns: question.Name, Mbox: question.Name}}
	case question.Qtype == dns.TypeTXT:
		for _, text := range z.texts {
			if text.Hdr.Name == question.Name {
				reply.Answer = append(reply.Answer, text)
			}
		}
	}
	_ = w.WriteMsg(reply)
}

// startPebble runs an ACME authority, adds its root to ca.pem, and gives the flags that use it.
func (site *tlsSite) startPebble(t *testing.T, z *zone, validity time.Duration) (flags []string, stop func()) {
	address, management := "127.0.0.1:"+harness.NextPort(), "127.0.0.1:"+harness.NextPort()
	config := site.write(t, "pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": %q, "managementListenAddress": %q,
		"certificate": %q, "privateKey": %q, "httpPort": %[5]s, "tlsPort": %[5]s, "certificateValidityPeriod": %.0f}}`,
		address, management, site.path("cert.pem"), site.path("key.pem"), site.port, validity.Seconds()))
	stop = site.runPeer(t, management, "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "pebble", "-config", config, "-dnsserver", z.address)
	reply, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: site.trust(t)}}).Get("https://" + management + "/roots/0")
	noError(t, err)
	defer reply.Body.Close()
	root, err := io.ReadAll(reply.Body)
	noError(t, err)
	site.write(t, "ca.pem", string(root))
	return []string{
		"--domain", site.domain(), "--acme", "--acme-directory", "https://" + address + "/dir", "--acme-resolver", z.address, "--pool-size=0",
		"--ca-file", site.write(t, "pebble-ca.pem", pemText("CERTIFICATE", site.authority.Raw)),
	}, stop
}

func TestTLSByACMEWithAWildcard(t *testing.T) {
	t.Parallel()
	site, z := newTLSSite(t), startZone(t)
	flags, stopPebble := site.startPebble(t, z, 90*24*time.Hour)
	site.write(t, "dns.key", fmt.Sprintf(`key "hutch" { algorithm hmac-sha256; secret %q; };`, updateSecret))
	hook := site.write(t, "dns-hook", site.example(t, "sh\n#!/bin/sh", "ns1.example.com", strings.Replace(z.address, ":", " ", 1)))
	s := harness.Start(t, harness.Options{Listen: site.listen(), Args: append(flags, "--acme-dns-hook", hook, "--acme-email=operator@hutch.test")})
	site.wantSDKsToWork(t, s)
	z.mu.Lock()
	if len(z.texts) > 0 {
		t.Errorf("challenges are left in DNS: %v", z.texts)
	}
	z.mu.Unlock()

	before, err := site.served(t, "80-any."+tlsName)
	noError(t, err)
	stopPebble()
	s.Stop(t)
	s.Start(t)
	if after, err := site.served(t, "80-any."+tlsName); err != nil || !after.Equal(before) {
		t.Errorf("a restart with the authority away does not serve the kept certificate: %v", err)
	}
}

func TestTLSByACMEWithoutDNSAndItsRenewal(t *testing.T) {
	t.Parallel()
	site := newTLSSite(t)
	// A certificate this short is due for renewal from the start.
	flags, _ := site.startPebble(t, startZone(t), 20*time.Minute)
	s := harness.Start(t, harness.Options{Listen: site.listen(), Args: flags})
	first, err := site.served(t, tlsName)
	noError(t, err)
	wantWithin(t, s.Log(), "ports get no certificate")
	s.Stop(t)
	s.Start(t)
	site.awaitCertificate(t, func(leaf *x509.Certificate) bool { return !leaf.Equal(first) })

	s.Stop(t)
	s.Args = append(s.Args, "--acme-dns-hook", site.write(t, "dns-hook", "#!/bin/sh\necho no such zone$HUTCH_POOL_SIZE. >&2; exit 1"))
	s.Env = []string{"HUTCH_POOL_SIZE=0"}
	s.Launch(t)
	harness.Eventually(t, func() error { return contains(s.Log(), "no such zone.") })
	s.API(t, http.MethodGet, "/health", nil).Want(http.StatusServiceUnavailable)
}
