package secret

import (
	"encoding/json"

	"hutch/internal/sandbox"
)

// egressID stands where a secret's id would, so that neither opens as the other.
const egressID = "egress"

// credentials are the parts of a sandbox's egress settings that may hold a key.
type credentials struct {
	Rules         map[string][]sandbox.Rule `json:"rules,omitempty"`
	ProxyPassword string                    `json:"proxy_password,omitempty"`
}

// SealEgress gives settings that are fit to store: the rules' headers and the
// proxy's password are encrypted, and only the rules' domains stay readable.
func (v *Vault) SealEgress(team string, egress sandbox.Egress) sandbox.Egress {
	hidden := credentials{Rules: egress.Rules}
	if egress.Proxy != nil {
		hidden.ProxyPassword = egress.Proxy.Password
	}
	if len(hidden.Rules) == 0 && hidden.ProxyPassword == "" {
		return egress
	}
	bare := credentials{Rules: map[string][]sandbox.Rule{}}
	for domain := range hidden.Rules {
		bare.Rules[domain] = nil
	}
	return bare.into(egress, v.seal(team, egressID, string(must(json.Marshal(hidden)))))
}

// OpenEgress undoes SealEgress. With another master key it gives the settings
// as they are stored, and sandbox.ErrDamaged.
func (v *Vault) OpenEgress(team string, egress sandbox.Egress) (sandbox.Egress, error) {
	if len(egress.Sealed) == 0 {
		return egress, nil
	}
	var hidden credentials
	if plain, ok := v.open(team, egressID, egress.Sealed); !ok || json.Unmarshal(plain, &hidden) != nil {
		return egress, sandbox.Errorf(sandbox.ErrDamaged, "the sandbox's rules and proxy password do not decrypt with this server's master key: set its network again")
	}
	return hidden.into(egress, nil), nil
}

func (c credentials) into(egress sandbox.Egress, sealed []byte) sandbox.Egress {
	egress.Rules, egress.Sealed = c.Rules, sealed
	if egress.Proxy != nil {
		proxy := *egress.Proxy
		proxy.Password = c.ProxyPassword
		egress.Proxy = &proxy
	}
	return egress
}
