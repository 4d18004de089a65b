// Package secret keeps the values that header rules use, encrypted, and derives
// the keys that sign for sandboxes. When they are used is left to control.
package secret

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"strings"
	"sync"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	idPrefix    = "sec_"
	maxValue    = 32 << 10
	maxMetadata = 8 << 10
	maxPerTeam  = 10_000
	// sealedFormat opens every sealed value. The rest is a nonce and AES-256-GCM,
	// with the team and the secret's id as associated data.
	sealedFormat = 1
)

// Vault is safe for concurrent use.
type Vault struct {
	store *store.Store
	key   [32]byte
	aead  cipher.AEAD
	// authorities holds each team's *nodev1.Authority once it has been made.
	authorities sync.Map
}

// NewVault returns the Vault whose keys all come from the given one.
func NewVault(records *store.Store, key [32]byte) *Vault {
	v := &Vault{store: records, key: key}
	v.aead = must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(v.derive("values")))))
	return v
}

// derive gives a key for a purpose. What users stored depends on the purposes' names.
func (v *Vault) derive(purpose string) []byte {
	return must(hkdf.Expand(sha256.New, v.key[:], purpose, len(v.key)))
}

// must is for calls that fail only on a key of the wrong size or type.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Create stores a new secret. Names ignore case.
func (v *Vault) Create(ctx context.Context, team, name, value string, metadata map[string]string) (*sandbox.Secret, error) {
	secret := &sandbox.Secret{ID: idPrefix + sandbox.NewID(), TeamID: team, Name: strings.ToLower(name), Metadata: metadata}
	if err := validateName(secret.Name); err != nil {
		return nil, err
	}
	if err := validateContent(value, metadata); err != nil {
		return nil, err
	}
	return secret, v.store.CreateSecret(ctx, secret, v.seal(team, secret.ID, value), maxPerTeam)
}

// Update replaces a secret's value and, unless it is nil, its metadata.
func (v *Vault) Update(ctx context.Context, team, idOrName, value string, metadata map[string]string) (*sandbox.Secret, error) {
	if err := validateContent(value, metadata); err != nil {
		return nil, err
	}
	secret, err := v.Get(ctx, team, idOrName)
	if err != nil {
		return nil, err
	}
	return v.store.UpdateSecret(ctx, team, secret.ID, v.seal(team, secret.ID, value), metadata)
}

// Get describes a secret.
func (v *Vault) Get(ctx context.Context, team, idOrName string) (*sandbox.Secret, error) {
	return v.store.Secret(ctx, team, strings.ToLower(idOrName))
}

// List gives a page of a team's secrets, and the token of the next.
func (v *Vault) List(ctx context.Context, team string, page sandbox.Page) ([]*sandbox.Secret, string, error) {
	return v.store.Secrets(ctx, team, page)
}

// Delete removes a secret.
func (v *Vault) Delete(ctx context.Context, team, idOrName string) error {
	return v.store.DeleteSecret(ctx, team, strings.ToLower(idOrName))
}

// Reveal gives a secret's value, which must go to no user and no guest. The error
// is sandbox.ErrDamaged if the value does not decrypt.
func (v *Vault) Reveal(ctx context.Context, team, idOrName string) (string, error) {
	id, sealed, err := v.store.SealedSecret(ctx, team, strings.ToLower(idOrName))
	if err != nil {
		return "", err
	}
	if value, ok := v.open(team, id, sealed); ok {
		return string(value), nil
	}
	return "", sandbox.Errorf(sandbox.ErrDamaged, "secret %q does not decrypt with this server's master key: set it again", idOrName)
}

func (v *Vault) seal(team, id, value string) []byte {
	return v.aead.Seal([]byte{sealedFormat}, nil, []byte(value), owner(team, id))
}

func (v *Vault) open(team, id string, sealed []byte) ([]byte, bool) {
	if len(sealed) == 0 || sealed[0] != sealedFormat {
		return nil, false
	}
	value, err := v.aead.Open(nil, nil, sealed[1:], owner(team, id))
	return value, err == nil
}

func owner(team, id string) []byte { return []byte(team + "\x00" + id) }

func validateName(name string) error {
	switch {
	case strings.HasPrefix(name, idPrefix):
		return sandbox.Errorf(sandbox.ErrInvalid, "the name of a secret cannot start with %s, as ids do", idPrefix)
	case strings.Trim(name, "./") == "" && name != "":
		// Clients would take it for a step in the URL's path.
		return sandbox.Errorf(sandbox.ErrInvalid, "the name of a secret cannot be only dots and slashes")
	}
	return sandbox.ValidatePlaceholderName("a secret", name)
}

func validateContent(value string, metadata map[string]string) error {
	if value == "" || len(value) > maxValue {
		return sandbox.Errorf(sandbox.ErrInvalid, "the value of a secret must be 1 to %d bytes", maxValue)
	}
	size := 0
	for key, text := range metadata {
		size += len(key) + len(text)
	}
	if size > maxMetadata {
		return sandbox.Errorf(sandbox.ErrInvalid, "the metadata of a secret can be at most %d bytes", maxMetadata)
	}
	return nil
}
