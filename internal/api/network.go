package api

import (
	"cmp"
	"net/http"
	"net/url"

	"hutch/internal/gen/networkapi"
	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
	"hutch/internal/secret"
)

// ServeNetwork adds the routes of network settings, secrets and identity keys.
func (s *Server) ServeNetwork(vault *secret.Vault, issuer *url.URL) {
	s.vault = vault
	networkapi.HandlerWithOptions(network{s, issuer}, networkapi.StdHTTPServerOptions{
		BaseRouter: s.teamRoutes("GET "+discoveryPath, "GET "+keysPath), ErrorHandlerFunc: badParameter,
	})
}

type network struct {
	*Server
	issuer *url.URL
}

func (h network) UpdateNetwork(w http.ResponseWriter, r *http.Request, id string) {
	var body networkapi.NetworkUpdate
	if !readJSON(w, r, &body) {
		return
	}
	egress, err := parseEgress(networkapi.Egress{
		AllowOut: body.AllowOut, DenyOut: body.DenyOut, DNSServers: body.DNSServers, Rules: body.Rules, EgressProxy: body.EgressProxy,
	}, body.AllowInternetAccess)
	if err == nil {
		err = h.control.SetEgress(r.Context(), teamID(r), id, h.vault.SealEgress(teamID(r), egress))
	}
	writeOutcome(w, r, err)
}

// parseNetworkSettings reads the network options of a create into settings.
func parseNetworkSettings(body *sandboxesapi.CreateRequest, settings *sandbox.Settings) (err error) {
	var options networkapi.Network
	var iam networkapi.IAM
	if err := cmp.Or(decodeJSON("network", body.Network, &options), decodeJSON("iam", body.Iam, &iam)); err != nil {
		return err
	}
	if !valueOr(options.ExposeLocalhostPorts, true) {
		return notImplemented("exposeLocalhostPorts: false")
	}
	settings.Identities = map[string]sandbox.Identity{}
	for name, token := range iam.Tokens {
		settings.Identities[name] = sandbox.Identity{Audience: token.Audience, Type: token.TokenType}
	}
	settings.Network.Ingress = sandbox.Ingress{
		Private: !valueOr(options.AllowPublicTraffic, true), MaskHost: options.MaskRequestHost, HTTPSPorts: options.HTTPSPorts,
	}
	settings.Network.Egress, err = parseEgress(networkapi.Egress{
		AllowOut: options.AllowOut, DenyOut: options.DenyOut, DNSServers: options.DNSServers, Rules: options.Rules, EgressProxy: options.EgressProxy,
	}, body.AllowInternetAccess)
	return err
}

func parseEgress(body networkapi.Egress, allowInternet *bool) (sandbox.Egress, error) {
	egress := sandbox.Egress{
		AllowInternet: allowInternet, Allow: body.AllowOut, Deny: body.DenyOut,
		DNSServers: valueOr(body.DNSServers, nil), Rules: map[string][]sandbox.Rule{},
	}
	for domain, rules := range body.Rules {
		domain = cmp.Or(sandbox.DomainPattern(domain), domain)
		if _, taken := egress.Rules[domain]; taken {
			return egress, failure(http.StatusBadRequest, "rules name %s twice", domain)
		}
		egress.Rules[domain] = convertEach(rules, func(rule networkapi.Rule) sandbox.Rule {
			return sandbox.Rule{Headers: valueOr(valueOr(rule.Transform, networkapi.Transform{}).Headers, nil)}
		})
	}
	if proxy := body.EgressProxy; proxy != nil {
		egress.Proxy = &sandbox.Proxy{Address: proxy.Address, Username: proxy.Username, Password: proxy.Password}
		if tls := valueOr(proxy.TLS, networkapi.ProxyTLS{}); tls.Enabled {
			egress.Proxy.TLS = &sandbox.ProxyTLS{ServerName: tls.ServerName, CACert: tls.CaCert}
		} else if tls != (networkapi.ProxyTLS{}) {
			return egress, failure(http.StatusBadRequest, "egressProxy.tls has settings, but is not enabled")
		}
	}
	return egress, nil
}

// describeNetwork is the network field of a sandbox's details.
func describeNetwork(settings sandbox.Network) networkapi.Network {
	ingress, egress := settings.Ingress, settings.Egress
	reply := networkapi.Network{
		AllowPublicTraffic: new(!ingress.Private), ExposeLocalhostPorts: new(true), MaskRequestHost: ingress.MaskHost, HTTPSPorts: ingress.HTTPSPorts,
		AllowOut: egress.Allow, DenyOut: egress.Deny, Rules: map[string][]networkapi.Rule{},
	}
	if egress.DNSServers != nil {
		reply.DNSServers = &egress.DNSServers
	}
	for domain, rules := range egress.Rules {
		reply.Rules[domain] = convertEach(rules, func(rule sandbox.Rule) networkapi.Rule {
			return networkapi.Rule{Transform: &networkapi.Transform{Headers: new(networkapi.Labels(rule.Headers))}}
		})
	}
	if proxy := egress.Proxy; proxy != nil {
		reply.EgressProxy = &networkapi.Proxy{Address: proxy.Address, Username: proxy.Username}
		if proxy.TLS != nil {
			reply.EgressProxy.TLS = &networkapi.ProxyTLS{Enabled: true, ServerName: proxy.TLS.ServerName}
		}
	}
	return reply
}
