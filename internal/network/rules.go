package network

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"hutch/internal/gen/nodev1"
)

const tokenLifetime = 5 * time.Minute

// headersFor gives the headers to set on one request to a name.
func (p *policy) headersFor(name string) (http.Header, error) {
	if p == nil {
		return nil, errNoPolicy
	}
	rule := p.ruleFor(name)
	if rule.GetFault() != "" {
		return nil, errors.New(rule.GetFault())
	}
	headers := http.Header{}
	for _, header := range rule.GetHeaders() {
		var value strings.Builder
		for _, part := range header.GetParts() {
			text := part.GetText()
			if audience := part.GetTokenAudience(); audience != "" {
				var err error
				if text, err = mintToken(p.spec.GetIdentity(), audience); err != nil {
					return nil, fmt.Errorf("signing an identity token: %w", err)
				}
			}
			value.WriteString(text)
		}
		headers.Set(header.GetName(), value.String())
	}
	return headers, nil
}

func mintToken(identity *nodev1.Identity, audience string) (string, error) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), identity.GetKey())
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(
		jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: key, KeyID: identity.GetKeyId()}},
		new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	now := time.Now()
	claims := map[string]any{"aud": audience, "iat": now.Unix(), "exp": now.Add(tokenLifetime).Unix(), "jti": rand.Text()}
	for name, value := range identity.GetClaims() {
		claims[name] = value
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}

// issueCertificate makes the certificate that a guest is shown for a name. That
// costs less than the handshake does, so none is kept.
func issueCertificate(authority *nodev1.Authority, name string) (tls.Certificate, error) {
	parent, parentErr := x509.ParseCertificate(authority.GetCertificate())
	parentKey, parentKeyErr := ecdsa.ParseRawPrivateKey(elliptic.P256(), authority.GetKey())
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(parentErr, parentKeyErr, keyErr); err != nil {
		return tls.Certificate{}, fmt.Errorf("issuing a certificate: %w", err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		DNSNames:  []string{name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, parent, key.Public(), parentKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
