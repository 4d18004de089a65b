package internet

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"hutch/test/harness"
)

// SetName replaces the addresses of a name.
func (i *Internet) SetName(name string, addresses ...string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.names[name] = addresses
}

// AddRecords serves records that are written as in a zone file.
func (i *Internet) AddRecords(t testing.TB, lines ...string) {
	t.Helper()
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, line := range lines {
		record, err := dns.NewRR(line)
		must(t, err)
		i.records = append(i.records, record)
	}
}

// WasAsked reports whether the DNS server has had a query for a name.
func (i *Internet) WasAsked(name string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Contains(i.queries, name)
}

func (i *Internet) serveDNS(t testing.TB) {
	var udp net.PacketConn
	must(t, harness.InNetns(i.netns, func() (err error) {
		udp, err = net.ListenPacket("udp4", DNS+":53")
		return err
	}))
	t.Cleanup(func() { _ = udp.Close() })
	for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: i.Listen(t, DNS+":53")}} {
		server.Handler = dns.HandlerFunc(i.answer)
		go func() { _ = server.ActivateAndServe() }()
	}
}

// answer gives every name with addresses the TXT record "hello".
func (i *Internet) answer(w dns.ResponseWriter, query *dns.Msg) {
	question := query.Question[0]
	name := strings.TrimSuffix(question.Name, ".")
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}

	i.mu.Lock()
	defer i.mu.Unlock()
	i.queries = append(i.queries, name)
	exists := false
	for _, record := range i.records {
		if record.Header().Name == question.Name {
			if exists = true; record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
	}
	switch addresses := i.names[name]; {
	case addresses == nil && !exists:
		reply.Rcode = dns.RcodeNameError
	case addresses == nil:
	case question.Qtype == dns.TypeTXT:
		reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: []string{"hello"}})
	case question.Qtype == dns.TypeA:
		for _, address := range addresses {
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: net.ParseIP(address)})
		}
	}
	_ = w.WriteMsg(reply)
}
