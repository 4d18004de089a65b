package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/miekg/dns"
)

var (
	errNoSuchName = errors.New("no such name")
	// The real error would tell the sandbox's user about the host's servers.
	errNoAnswer = errors.New("the host could not look the name up")
)

// resolver looks names up as the host does, or at the operator's servers.
type resolver struct {
	servers []string
	lookup  *net.Resolver
}

func newResolver(servers []string) (*resolver, error) {
	r := &resolver{lookup: &net.Resolver{PreferGo: true}}
	for _, text := range servers {
		server, err := netip.ParseAddrPort(text)
		if err != nil {
			addr, err := netip.ParseAddr(text)
			if err != nil {
				return nil, fmt.Errorf("the DNS server %q is not an IP address with an optional port", text)
			}
			server = netip.AddrPortFrom(addr, dnsPort)
		}
		r.servers = append(r.servers, server.String())
	}
	if len(r.servers) > 0 {
		var turn atomic.Uint64
		r.lookup.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, r.servers[turn.Add(1)%uint64(len(r.servers))])
		}
	}
	return r, nil
}

// addresses gives a name's IPv4 addresses, at least one.
func (r *resolver) addresses(ctx context.Context, name string) ([]netip.Addr, error) {
	// The final dot keeps the host's search domains out of it.
	addrs, err := r.lookup.LookupNetIP(ctx, "ip4", name+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, errNoSuchName
	} else if err != nil {
		return nil, errNoAnswer
	}
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return addrs, nil
}

// ask puts any other question to the first server that answers.
func (r *resolver) ask(ctx context.Context, query *dns.Msg) ([]dns.RR, error) {
	servers := r.servers
	if len(servers) == 0 {
		config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
		if err != nil {
			return nil, err
		}
		for _, server := range config.Servers {
			servers = append(servers, net.JoinHostPort(server, config.Port))
		}
	}
	for _, server := range servers {
		switch reply, err := exchange(ctx, query, server); {
		case err != nil:
		case reply.Rcode == dns.RcodeSuccess:
			return reply.Answer, nil
		case reply.Rcode == dns.RcodeNameError:
			return nil, errNoSuchName
		}
	}
	return nil, errNoAnswer
}

func exchange(ctx context.Context, query *dns.Msg, server string) (*dns.Msg, error) {
	reply, _, err := (&dns.Client{Net: "udp"}).ExchangeContext(ctx, query, server)
	if err == nil && reply.Truncated {
		reply, _, err = (&dns.Client{Net: "tcp"}).ExchangeContext(ctx, query, server)
	}
	return reply, err
}
