package sandbox

import (
	"cmp"
	"crypto/x509"
	"math"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

const (
	maxListEntries = 10_000
	maxRuleDomains = 10
	maxRuleHeaders = 20
	maxHeaderName  = 64
	maxHeaderValue = 2048
	maxIdentities  = 5
	maxAudience    = 2048
	// SOCKS5 gives a length in one byte.
	maxProxyCredential = 255

	agentPort = 49983
	// IdentityType is the one type of identity token.
	IdentityType = "JWT-SVID"
)

// These say where a request goes or how it is framed, which is not a rule's to change.
var reservedHeaders = []string{
	"Connection", "Content-Length", "Host", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// Its long repeats would slow the start of every command.
var maskedHost = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([\w.-]{1,253}|\[[0-9a-fA-F:.]+\])(:\d{1,5})?$`)
})

// ValidateNetwork checks the network settings and the identities. Stored settings
// pass through it at every resume, so it may only ever grow more lenient.
func (s *Settings) ValidateNetwork() error {
	e := s.Network.Egress
	return cmp.Or(s.Network.Ingress.validate(), validateIdentities(s.Identities),
		e.validateLists(), validateRules(e.Rules, s.Identities), e.Proxy.validate())
}

// ParseRange reads an address or a range in CIDR notation.
func ParseRange(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, err == nil
}

// DomainPattern returns the plain form of a name, "*.suffix" or "*", or "" if
// the text is none of them.
func DomainPattern(text string) string {
	suffix, isWildcard := strings.CutPrefix(text, "*.")
	switch name := Hostname(suffix); {
	case text == "*":
		return text
	case isWildcard && name != "":
		return "*." + name
	default:
		return name
	}
}

// Offline reports whether the user turned the internet off.
func (e Egress) Offline() bool { return e.AllowInternet != nil && !*e.AllowInternet }

func (i Ingress) validate() error {
	if i.MaskHost != "" && !maskedHost().MatchString(strings.ReplaceAll(i.MaskHost, "${PORT}", "80")) {
		return Errorf(ErrInvalid, "maskRequestHost %.300q is not an ASCII host with an optional port", i.MaskHost)
	}
	for _, port := range i.HTTPSPorts {
		if port < 1 || port > math.MaxUint16 || port == agentPort {
			return Errorf(ErrInvalid, "httpsPorts must be from 1 to %d and not %d, so %d cannot be one", math.MaxUint16, agentPort, port)
		}
	}
	return nil
}

func validateIdentities(identities map[string]Identity) error {
	if len(identities) > maxIdentities {
		return Errorf(ErrInvalid, "a sandbox can have at most %d identity tokens", maxIdentities)
	}
	for name, identity := range identities {
		if err := ValidatePlaceholderName("an identity token", name); err != nil {
			return err
		}
		if identity.Audience == "" || len(identity.Audience) > maxAudience {
			return Errorf(ErrInvalid, "the audience of the identity token %q must be 1 to %d bytes", name, maxAudience)
		}
		if identity.Type != IdentityType {
			return Errorf(ErrInvalid, "the type of the identity token %q must be %s", name, IdentityType)
		}
	}
	return nil
}

func (e Egress) validateLists() error {
	if max(len(e.Allow), len(e.Deny), len(e.DNSServers)) > maxListEntries {
		return Errorf(ErrInvalid, "allowOut, denyOut and dnsServers can have at most %d entries each", maxListEntries)
	}
	deniesAll := e.Offline()
	for _, entry := range e.Deny {
		prefix, ok := ParseRange(entry)
		if !ok {
			return Errorf(ErrInvalid, "denyOut takes addresses and CIDR ranges, and %.300q is neither", entry)
		}
		deniesAll = deniesAll || prefix.Bits() == 0 && prefix.Addr().Is4()
	}
	for _, entry := range e.Allow {
		switch _, isRange := ParseRange(entry); {
		case isRange:
		case DomainPattern(entry) == "":
			return Errorf(ErrInvalid, "allowOut takes addresses, CIDR ranges and ASCII domains such as *.example.com, and %.300q is none of them", entry)
		case !deniesAll:
			return Errorf(ErrInvalid, "the domain %q in allowOut restricts nothing unless denyOut has 0.0.0.0/0 (ALL_TRAFFIC)", entry)
		}
	}
	for _, entry := range e.DNSServers {
		if addr, err := netip.ParseAddr(entry); err != nil || !addr.Is4() {
			return Errorf(ErrInvalid, "dnsServers takes IPv4 addresses, and %.300q is not one", entry)
		}
	}
	return nil
}

func validateRules(rules map[string][]Rule, identities map[string]Identity) error {
	if len(rules) > maxRuleDomains {
		return Errorf(ErrInvalid, "rules can name at most %d domains", maxRuleDomains)
	}
	for domain, list := range rules {
		if pattern := DomainPattern(domain); pattern == "" || pattern == "*" {
			return Errorf(ErrInvalid, "a rule must be for a domain such as api.example.com or *.example.com, not %.300q", domain)
		}
		if len(list) > 1 {
			return Errorf(ErrInvalid, "%s can have only one rule", domain)
		}
		for _, rule := range list {
			if err := rule.validate(identities); err != nil {
				return Errorf(ErrInvalid, "the rule for %s: %w", domain, err)
			}
		}
	}
	return nil
}

// validate quotes no value, since that may be a credential.
func (r Rule) validate(identities map[string]Identity) error {
	if len(r.Headers) > maxRuleHeaders {
		return Errorf(ErrInvalid, "it can set at most %d headers", maxRuleHeaders)
	}
	seen := map[string]bool{}
	for name, value := range r.Headers {
		key := http.CanonicalHeaderKey(name)
		switch {
		case len(name) > maxHeaderName || !httpguts.ValidHeaderFieldName(name):
			return Errorf(ErrInvalid, "%.100q is not a header name of at most %d characters", name, maxHeaderName)
		case slices.Contains(reservedHeaders, key):
			return Errorf(ErrInvalid, "it cannot set %s", key)
		case seen[key]:
			return Errorf(ErrInvalid, "it sets %s twice", key)
		case utf8.RuneCountInString(value) > maxHeaderValue || !httpguts.ValidHeaderFieldValue(value):
			return Errorf(ErrInvalid, "the value of %s must be at most %d characters, with no control characters", name, maxHeaderValue)
		}
		seen[key] = true
		parts, err := ParseHeaderValue(value)
		if err != nil {
			return Errorf(ErrInvalid, "in %s, %w", name, err)
		}
		for _, part := range parts {
			if _, known := identities[part.Token]; part.Token != "" && !known {
				return Errorf(ErrInvalid, "%s uses the identity token %q, which is not among the sandbox's iam.tokens", name, part.Token)
			}
		}
	}
	return nil
}

// validate leaves it to the node, which knows the ranges that its operator has
// opened, to block the address whenever it is dialled.
func (p *Proxy) validate() error {
	if p == nil {
		return nil
	}
	host, portText, _ := net.SplitHostPort(p.Address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	addr, _ := netip.ParseAddr(host)
	switch {
	case portErr != nil || port == 0 || !addr.Is4() && Hostname(host) == "":
		return Errorf(ErrInvalid, "egressProxy.address must be a name or an IPv4 address, and a port, such as proxy.example.com:1080")
	case addr.Is4() && !addr.IsGlobalUnicast() || Hostname(host) == "localhost":
		return Errorf(ErrInvalid, "egressProxy.address cannot be %s: sandboxes never reach loopback or link-local addresses", host)
	case max(len(p.Username), len(p.Password)) > maxProxyCredential:
		return Errorf(ErrInvalid, "egressProxy.username and password can be at most %d bytes each", maxProxyCredential)
	case p.Username == "" && p.Password != "":
		return Errorf(ErrInvalid, "egressProxy.password needs a username")
	case p.TLS != nil && p.TLS.CACert != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(p.TLS.CACert)):
		return Errorf(ErrInvalid, "egressProxy.tls.caCert holds no PEM certificate")
	}
	return nil
}
