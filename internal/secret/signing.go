package secret

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"math/big"
	"time"

	"github.com/go-jose/go-jose/v4"

	"hutch/internal/gen/nodev1"
)

// Authority gives what signs the certificates that a team's guests see under
// header rules. It is the same at every call and on every server, so a process
// that trusted it before a pause or a fork still does after.
func (v *Vault) Authority(team string) *nodev1.Authority {
	if known, ok := v.authorities.Load(team); ok {
		return known.(*nodev1.Authority)
	}
	key := v.signingKey("authority\x00" + team)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "Hutch header rules", OrganizationalUnit: []string{team}},
		NotBefore:    time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	// With no source of randomness the signature is RFC 6979's deterministic one.
	authority := &nodev1.Authority{Key: must(key.Bytes()), Certificate: must(x509.CreateCertificate(nil, template, template, key.Public(), key))}
	v.authorities.Store(team, authority)
	return authority
}

// Identity gives what a node needs to sign tokens with the given claims.
func (v *Vault) Identity(claims map[string]string) *nodev1.Identity {
	key := v.signingKey("identity")
	return &nodev1.Identity{Key: must(key.Bytes()), KeyId: publicKey(key).KeyID, Claims: claims}
}

// IdentityKeys are the public keys that verify identity tokens.
func (v *Vault) IdentityKeys() jose.JSONWebKeySet {
	return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{publicKey(v.signingKey("identity"))}}
}

func publicKey(key *ecdsa.PrivateKey) jose.JSONWebKey {
	public := jose.JSONWebKey{Key: key.Public(), Algorithm: string(jose.ES256), Use: "sig"}
	public.KeyID = base64.RawURLEncoding.EncodeToString(must(public.Thumbprint(crypto.SHA256)))
	return public
}

func (v *Vault) signingKey(purpose string) *ecdsa.PrivateKey {
	// One in 2^32 of all 256-bit numbers is too large for a key.
	for ; ; purpose += "\x00" {
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), v.derive(purpose)); err == nil {
			return key
		}
	}
}
