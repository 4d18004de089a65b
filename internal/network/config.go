package network

import "net/netip"

const defaultMaxConnections = 1024

// Config holds the operator's settings. With the zero value guests reach the
// public internet directly.
type Config struct {
	// AllowPrivate opens private ranges. The host's own addresses, loopback and
	// cloud metadata stay closed.
	AllowPrivate []netip.Prefix
	// Block closes more ranges to every guest.
	Block []netip.Prefix
	// DNSServers, each an address with an optional port, replace those of
	// /etc/resolv.conf.
	DNSServers []string
	// Proxy is the URL of an HTTP proxy that carries every connection but those
	// to the NoProxy ranges.
	Proxy   string
	NoProxy []netip.Prefix
	// CAFile holds PEM certificates for the node and all guests to trust.
	CAFile string
	// MaxConnections limits each guest's outbound connections. Zero means 1,024.
	MaxConnections int
}
