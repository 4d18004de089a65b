package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"

	"hutch/internal/network"
)

type networkFlags struct {
	AllowPrivate   []netip.Prefix `placeholder:"CIDR" help:"Open these private ranges to sandboxes. The host itself stays closed."`
	Block          []netip.Prefix `placeholder:"CIDR" help:"Close these ranges to every sandbox."`
	DNS            []string       `name:"dns" placeholder:"IP[:PORT]" help:"Look up sandboxes' names at these servers (default: as the host does)."`
	EgressProxy    string         `placeholder:"URL" help:"Send all that leaves sandboxes through this HTTP proxy."`
	NoProxy        []netip.Prefix `placeholder:"CIDR" help:"Dial these ranges directly, despite --egress-proxy."`
	CAFile         string         `name:"ca-file" placeholder:"PEM" help:"More certificate authorities for sandboxes and the server to trust."`
	MaxConnections uint16         `default:"1024" help:"The most outbound connections of one sandbox."`
	IdentityIssuer string         `placeholder:"URL" help:"Where others reach this server, for identity tokens (default: its own address)."`
}

func (f networkFlags) Validate() error {
	if f.MaxConnections == 0 {
		return errors.New("--max-connections cannot be zero")
	}
	return nil
}

func (f networkFlags) config() network.Config {
	return network.Config{
		AllowPrivate: f.AllowPrivate, Block: f.Block, DNSServers: f.DNS, Proxy: f.EgressProxy, NoProxy: f.NoProxy,
		CAFile: f.CAFile, MaxConnections: int(f.MaxConnections),
	}
}

func (f networkFlags) issuer(own string) (*url.URL, error) {
	issuer, err := url.Parse(cmp.Or(f.IdentityIssuer, own))
	if err != nil || issuer.Hostname() == "" || issuer.Scheme != "http" && issuer.Scheme != "https" {
		return nil, fmt.Errorf("--identity-issuer must be a URL like https://hutch.example.com, not %q", f.IdentityIssuer)
	}
	return issuer, nil
}
