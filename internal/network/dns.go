package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"hutch/internal/sandbox"
)

const (
	dnsTimeout = 15 * time.Second
	// The host's resolver does not say how long an address is good for.
	addressTTL = 30
	// Of one guest, at one time.
	maxLookups = 256
	maxUDPSize = 1232
)

// admitLookup counts a query that came by UDP against the limits, until done.
func (l *Link) admitLookup() (done func(), err error) {
	if l.lookups.Load() >= maxLookups {
		return nil, fmt.Errorf("the sandbox has %d under way", maxLookups)
	}
	giveBack, err := l.borrow(1)
	if err != nil {
		return nil, err
	}
	l.lookups.Add(1)
	return func() {
		l.lookups.Add(-1)
		giveBack()
	}, nil
}

func newQuery(name string, kind uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(name+".", kind).SetEdns0(maxUDPSize, false)
}

// answer replies to a query that the guest sent to a server's address. Only the
// name and the type go any further, so a query can carry nothing else out.
func (l *Link) answer(ctx context.Context, server netip.Addr, query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	if query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 || query.Question[0].Qclass != dns.ClassINET {
		return reply.SetRcode(query, dns.RcodeNotImplemented)
	}
	question := query.Question[0]
	name := sandbox.Hostname(question.Name)
	p := l.awaitPolicy()
	refuse := func(code int, err error) *dns.Msg {
		l.refuse("lookup of "+question.Name, err)
		return reply.SetRcode(query, code)
	}
	if p == nil {
		return refuse(dns.RcodeServerFailure, errNoPolicy)
	}
	if name == "" {
		return reply.SetRcode(query, dns.RcodeNameError)
	}
	if server != nodeAddr {
		if err := l.network.exit.guard.check(server); err != nil {
			return refuse(dns.RcodeRefused, err)
		}
		if !p.allowsAddr(server) && !p.listsDNSServer(server) {
			return refuse(dns.RcodeRefused, errors.New("the sandbox's network policy denies the server "+server.String()))
		}
	}
	// A server whose address is allowed could be asked anything over TCP anyway.
	if !p.resolves(name) && (server == nodeAddr || !p.allowsAddr(server)) {
		// Clients take this for final, where they would try again after a refusal.
		return refuse(dns.RcodeNameError, errDenied)
	}

	ctx, cancel := context.WithTimeout(ctx, dnsTimeout)
	defer cancel()
	found, err := l.network.exit.lookUp(ctx, p, server, name, question.Qtype)
	switch {
	case errors.Is(err, ErrBlocked):
		return refuse(dns.RcodeNameError, err)
	case errors.Is(err, errNoSuchName):
		return reply.SetRcode(query, dns.RcodeNameError)
	case err != nil:
		return reply.SetRcode(query, dns.RcodeServerFailure)
	}
	reply.Rcode, reply.Answer, reply.Ns = found.Rcode, found.Answer, found.Ns
	return reply
}

func (e *exit) lookUp(ctx context.Context, p *policy, server netip.Addr, name string, kind uint16) (*dns.Msg, error) {
	query := newQuery(name, kind)
	if server != nodeAddr {
		return e.askServer(ctx, p, server, query)
	}
	switch kind {
	case dns.TypeA:
		return e.lookUpAddresses(ctx, p, name)
	case dns.TypeAAAA, dns.TypeHTTPS, dns.TypeSVCB, dns.TypeANY, dns.TypeAXFR, dns.TypeIXFR:
		// Guests have no IPv6 and no QUIC, and an encrypted hello would hide the SNI.
		return new(dns.Msg), nil
	}
	answer, err := e.askAboutReachable(ctx, name, query)
	return &dns.Msg{Answer: answer}, err
}

func (e *exit) lookUpAddresses(ctx context.Context, p *policy, name string) (*dns.Msg, error) {
	t, err := e.resolve(ctx, name, 0)
	if err != nil && (p.spec.GetProxy() == nil || !p.listsDomain(name)) {
		return nil, err
	}
	if len(t.addrs) == 0 {
		t.addrs = []netip.Addr{placeholder}
	}
	found := new(dns.Msg)
	for _, addr := range t.addrs {
		header := dns.RR_Header{Name: name + ".", Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: addressTTL}
		found.Answer = append(found.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
	}
	return found, nil
}

// askServer asks a server that the guest chose, by the way its connections take.
func (e *exit) askServer(ctx context.Context, p *policy, server netip.Addr, query *dns.Msg) (*dns.Msg, error) {
	r := &route{addrs: []netip.Addr{server}, port: dnsPort, socks: p.spec.GetProxy()}
	if r.socks == nil && !e.proxied(r.target) {
		return exchange(ctx, query, r.String())
	}
	conn, err := e.connect(ctx, r)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, query, &dns.Conn{Conn: conn})
	return reply, err
}

func reversedAddr(name string) (netip.Addr, bool) {
	reversed, ok := strings.CutSuffix(name, ".in-addr.arpa")
	labels := strings.Split(reversed, ".")
	slices.Reverse(labels)
	addr, err := netip.ParseAddr(strings.Join(labels, "."))
	return addr, ok && err == nil
}

// answerPacket gives the reply to a query that came by UDP, or nil.
func (l *Link) answerPacket(server netip.Addr, packet []byte) []byte {
	query := new(dns.Msg)
	if query.Unpack(packet) != nil || query.Response {
		return nil
	}
	reply := l.answer(l.life, server, query)
	size := dns.MinMsgSize
	if options := query.IsEdns0(); options != nil {
		size = int(options.UDPSize())
		reply.SetEdns0(maxUDPSize, false)
	}
	reply.Truncate(min(size, maxUDPSize))
	packet, _ = reply.Pack()
	return packet
}

// answerStream serves queries that come by TCP.
func (l *Link) answerStream(ctx context.Context, server netip.Addr, conn net.Conn) {
	stream := &dns.Conn{Conn: conn}
	for conn.SetDeadline(time.Now().Add(2*dnsTimeout)) == nil {
		query, err := stream.ReadMsg()
		if err != nil || stream.WriteMsg(l.answer(ctx, server, query)) != nil {
			return
		}
	}
}
