package sandbox

// Network is a sandbox's network settings as its user gave them. The zero value
// has public ports and reaches the public internet.
type Network struct {
	Ingress Ingress `json:"ingress,omitzero"`
	Egress  Egress  `json:"egress,omitzero"`
}

// Ingress governs requests to the sandbox's ports. It is fixed at create.
type Ingress struct {
	// Private ports need the traffic token.
	Private bool `json:"private,omitempty"`
	// MaskHost replaces the Host header; ${PORT} expands.
	MaskHost   string `json:"mask_host,omitempty"`
	HTTPSPorts []int  `json:"https_ports,omitempty"`
}

// Egress governs the sandbox's own connections.
type Egress struct {
	// AllowInternet is nil if the user did not say, which allows it.
	AllowInternet *bool    `json:"allow_internet,omitempty"`
	Allow         []string `json:"allow,omitempty"`
	Deny          []string `json:"deny,omitempty"`
	// DNSServers is nil if the user did not say, which differs from empty.
	DNSServers []string `json:"dns_servers,omitzero"`
	// Rules are keyed by domain or wildcard.
	Rules map[string][]Rule `json:"rules,omitempty"`
	Proxy *Proxy            `json:"proxy,omitempty"`
	// Sealed, if set, holds the rules' headers and the proxy's password, encrypted.
	Sealed []byte `json:"sealed,omitempty"`
}

// Rule sets headers on outbound HTTPS requests. Values may hold placeholders.
type Rule struct {
	Headers map[string]string `json:"headers,omitempty"`
}

// Proxy is a SOCKS5 server that carries the sandbox's connections.
type Proxy struct {
	Address  string `json:"address"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// TLS is nil for a plain connection.
	TLS *ProxyTLS `json:"tls,omitempty"`
}

// ProxyTLS says how to verify a proxy.
type ProxyTLS struct {
	ServerName string `json:"server_name,omitempty"`
	CACert     string `json:"ca_cert,omitempty"`
}

// Identity describes a signed token that proves which sandbox made a request.
type Identity struct {
	Audience string `json:"audience"`
	Type     string `json:"type"`
}
