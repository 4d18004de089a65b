package network

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"hutch/internal/sandbox"
)

// maxJudged bounds the lookups that each step of judging an answer may cause.
const maxJudged = 16

var errInternalRecord = fmt.Errorf("the record is of an internal network, and %w", ErrBlocked)

// askAboutReachable asks the host's servers, which may know an internal network,
// and gives only an answer that is about places which guests may reach. Records do
// not say so themselves, so it goes by the addresses of the name and of the hosts
// in the answer, or if there are none, by those of the zone's name servers.
func (e *exit) askAboutReachable(ctx context.Context, name string, query *dns.Msg) ([]dns.RR, error) {
	hosts := []string{name}
	if addr, ok := reversedAddr(name); ok {
		// The sandbox's log would otherwise tell which closed addresses have names.
		if err := e.guard.check(addr); err != nil {
			return nil, err
		}
		hosts[0] = addr.String()
	}
	answer, err := e.resolver.ask(ctx, query)
	if err != nil {
		return nil, err
	}
	for i, record := range answer {
		if host := hostIn(record); host != "" && !slices.Contains(hosts, host) {
			if len(hosts) > maxJudged {
				answer = answer[:i]
				break
			}
			hosts = append(hosts, host)
		}
	}
	open, closed := e.judge(ctx, hosts)
	if !open && !closed {
		open, _ = e.judge(ctx, e.nameServers(ctx, name))
	}
	if closed || !open {
		return nil, errInternalRecord
	}
	return answer, nil
}

// judge reports whether any of the hosts is open to guests, and whether any is closed.
func (e *exit) judge(ctx context.Context, hosts []string) (open, closed bool) {
	for _, host := range hosts {
		t, err := e.resolve(ctx, host, 0)
		open, closed = open || err == nil && len(t.addrs) > 0, closed || errors.Is(err, ErrBlocked)
	}
	return open, closed
}

// nameServers gives those of the closest zone that holds a name.
func (e *exit) nameServers(ctx context.Context, name string) (servers []string) {
	for steps := 0; name != "" && len(servers) == 0 && steps < maxJudged; steps++ {
		answer, err := e.resolver.ask(ctx, newQuery(name, dns.TypeNS))
		if err != nil && !errors.Is(err, errNoSuchName) {
			return nil
		}
		for _, record := range answer {
			if record.Header().Rrtype == dns.TypeNS && len(servers) < maxJudged {
				servers = append(servers, hostIn(record))
			}
		}
		_, name, _ = strings.Cut(name, ".")
	}
	return servers
}

// hostIn gives the host that a record points to, or "".
func hostIn(record dns.RR) string {
	var host string
	switch record := record.(type) {
	case *dns.CNAME:
		host = record.Target
	case *dns.SRV:
		host = record.Target
	case *dns.MX:
		host = record.Mx
	case *dns.NS:
		host = record.Ns
	case *dns.PTR:
		host = record.Ptr
	}
	return sandbox.Hostname(host)
}
