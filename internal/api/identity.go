package api

import "net/http"

const (
	discoveryPath = "/.well-known/openid-configuration"
	keysPath      = "/.well-known/jwks.json"
)

func (h network) DescribeIssuer(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{
		"issuer":                                h.issuer.String(),
		"jwks_uri":                              h.issuer.JoinPath(keysPath).String(),
		"response_types_supported":              []string{"id_token"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{"ES256"},
	})
}

func (h network) ListIdentityKeys(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, h.vault.IdentityKeys())
}
