package control

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/secret"
)

const (
	// E2B's guests ask this server, so programs written for them may name it.
	defaultDNSServer = "8.8.8.8"
	// Placeholders could otherwise make a policy thousands of times its settings' size.
	maxRuleBytes = 64 << 10
)

// Policies works out what sandboxes may reach.
type Policies struct {
	Vault *secret.Vault
	// Issuer is the URL that identity tokens name, and that publishes their keys.
	Issuer *url.URL
}

// For is a Config.Policy. The result holds all that a node needs, secrets included.
func (p Policies) For(ctx context.Context, stored *sandbox.Sandbox) (*nodev1.Policy, error) {
	// With another master key the sandbox still resumes, and only what was sealed fails.
	egress, damage := p.Vault.OpenEgress(stored.TeamID, stored.Network.Egress)
	sb := new(*stored)
	sb.Network.Egress = egress
	if err := sb.ValidateNetwork(); err != nil {
		return nil, err
	}
	policy := &nodev1.Policy{Team: sb.TeamID, DnsServers: egress.DNSServers, Proxy: socksProxy(egress.Proxy)}
	for _, entry := range egress.Allow {
		if prefix, ok := sandbox.ParseRange(entry); ok {
			policy.AllowRanges = append(policy.AllowRanges, prefix.String())
		} else {
			policy.AllowDomains = append(policy.AllowDomains, sandbox.DomainPattern(entry))
		}
	}
	for _, entry := range egress.Deny {
		prefix, _ := sandbox.ParseRange(entry)
		policy.DenyRanges = append(policy.DenyRanges, prefix.String())
	}
	if egress.Offline() {
		policy.DenyRanges = append(policy.DenyRanges, "0.0.0.0/0")
	}
	if len(policy.AllowDomains) == 0 {
		policy.DnsServers = nil
	} else if policy.DnsServers == nil {
		policy.DnsServers = []string{defaultDNSServer}
	}
	return policy, p.addRules(ctx, sb, policy, damage)
}

func socksProxy(proxy *sandbox.Proxy) *nodev1.SocksProxy {
	if proxy == nil {
		return nil
	}
	socks := &nodev1.SocksProxy{Address: proxy.Address, Username: proxy.Username, Password: proxy.Password}
	if proxy.TLS != nil {
		socks.Tls = &nodev1.ProxyTLS{ServerName: proxy.TLS.ServerName, Certificates: proxy.TLS.CACert}
	}
	return socks
}

func (p Policies) addRules(ctx context.Context, sb *sandbox.Sandbox, policy *nodev1.Policy, damage error) error {
	policy.Rules = map[string]*nodev1.HeaderRule{}
	for domain, rules := range sb.Network.Egress.Rules {
		// An empty rule is kept, because it shields its domain from a wider one.
		compiled := new(nodev1.HeaderRule)
		if damage != nil {
			compiled.Fault = damage.Error()
		}
		for _, rule := range rules {
			var err error
			compiled.Headers, err = p.headers(ctx, sb, rule)
			if errors.Is(err, sandbox.ErrNotFound) || errors.Is(err, sandbox.ErrDamaged) || errors.Is(err, sandbox.ErrInvalid) {
				// A secret may come and go while the sandbox lives, and only this rule needs it.
				compiled.Fault = err.Error()
			} else if err != nil {
				return err
			}
		}
		policy.Rules[sandbox.DomainPattern(domain)] = compiled
		if len(compiled.Headers) > 0 || compiled.Fault != "" {
			policy.Authority = p.Vault.Authority(sb.TeamID)
		}
	}
	if policy.Authority != nil && len(sb.Identities) > 0 {
		policy.Identity = p.Vault.Identity(map[string]string{
			"iss":        p.Issuer.String(),
			"sub":        fmt.Sprintf("spiffe://%s/team/%s/sandbox/%s", strings.ToLower(p.Issuer.Hostname()), sb.TeamID, sb.ID),
			"team_id":    sb.TeamID,
			"sandbox_id": sb.ID, "template_id": sb.TemplateID,
		})
	}
	return nil
}

func (p Policies) headers(ctx context.Context, sb *sandbox.Sandbox, rule sandbox.Rule) (headers []*nodev1.Header, err error) {
	size := 0
	for name, value := range rule.Headers {
		parts, err := sandbox.ParseHeaderValue(value)
		if err != nil {
			return nil, err
		}
		header := &nodev1.Header{Name: name}
		for _, part := range parts {
			filled, err := p.fill(ctx, sb, part)
			if err != nil {
				return nil, err
			}
			if size += len(filled.GetText()) + len(filled.GetTokenAudience()); size > maxRuleBytes {
				return nil, sandbox.Errorf(sandbox.ErrInvalid, "the rule's headers come to more than %d bytes", maxRuleBytes)
			}
			header.Parts = append(header.Parts, filled)
		}
		headers = append(headers, header)
	}
	return headers, nil
}

func (p Policies) fill(ctx context.Context, sb *sandbox.Sandbox, part sandbox.HeaderPart) (*nodev1.HeaderPart, error) {
	if part.Token != "" {
		return &nodev1.HeaderPart{Part: &nodev1.HeaderPart_TokenAudience{TokenAudience: sb.Identities[part.Token].Audience}}, nil
	}
	if part.Secret != "" {
		value, err := p.Vault.Reveal(ctx, sb.TeamID, part.Secret)
		if err != nil {
			return nil, err
		}
		// A key that was read from a file often has these around it.
		if part.Text = strings.Trim(value, "\ufeff\r\n"); !httpguts.ValidHeaderFieldValue(part.Text) {
			return nil, sandbox.Errorf(sandbox.ErrInvalid, "secret %q holds a control character, which no header can", part.Secret)
		}
	}
	return &nodev1.HeaderPart{Part: &nodev1.HeaderPart_Text{Text: part.Text}}, nil
}
