package network

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"hutch/internal/gen/nodev1"
)

var errNoPolicy = errors.New("the sandbox has no network policy yet")

// policy is a nodev1.Policy, parsed. It never changes.
type policy struct {
	spec        *nodev1.Policy
	allow, deny ranges
	// Every address is denied, so only what is listed passes.
	closed bool
}

func parsePolicy(spec *nodev1.Policy) (*policy, error) {
	if spec == nil {
		return nil, nil
	}
	allow, allowErr := parseRanges(spec.GetAllowRanges())
	deny, denyErr := parseRanges(spec.GetDenyRanges())
	if err := errors.Join(allowErr, denyErr); err != nil {
		return nil, fmt.Errorf("invalid network policy: %w", err)
	}
	return &policy{spec: spec, allow: allow, deny: deny, closed: deny.coverAll() && !allow.coverAll()}, nil
}

func parseRanges(prefixes []string) (r ranges, err error) {
	for _, text := range prefixes {
		p, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		if p.Addr().Is4() {
			r = append(r, p.Masked())
		}
	}
	slices.SortFunc(r, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
	return r, nil
}

// coverAll reports whether sorted ranges hold every IPv4 address.
func (r ranges) coverAll() bool {
	var outer netip.Prefix
	var covered uint64
	for _, p := range r {
		if !outer.Contains(p.Addr()) {
			outer = p
			covered += 1 << (32 - p.Bits())
		}
	}
	return covered == 1<<32
}

func (p *policy) allowsAddr(addr netip.Addr) bool {
	return p.allow.contain(addr) || !p.deny.contain(addr)
}

func (p *policy) listsDomain(name string) bool {
	for pattern := range patternsFor(name) {
		if slices.Contains(p.spec.GetAllowDomains(), pattern) {
			return true
		}
	}
	return false
}

func (p *policy) resolves(name string) bool {
	return !p.closed || p.listsDomain(name)
}

func (p *policy) listsDNSServer(addr netip.Addr) bool {
	return slices.Contains(p.spec.GetDnsServers(), addr.String())
}

// ruleFor gives the most specific rule for a name, or nil if that does nothing.
func (p *policy) ruleFor(name string) *nodev1.HeaderRule {
	for pattern := range patternsFor(name) {
		if rule, ok := p.spec.GetRules()[pattern]; ok {
			if len(rule.GetHeaders()) == 0 && rule.GetFault() == "" {
				return nil
			}
			return rule
		}
	}
	return nil
}

// patternsFor yields the patterns that match a name, the most specific first.
// None matches the empty name.
func patternsFor(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if name == "" || !yield(name) {
			return
		}
		for _, rest, ok := strings.Cut(name, "."); ok; _, rest, ok = strings.Cut(rest, ".") {
			if !yield("*." + rest) {
				return
			}
		}
		yield("*")
	}
}
