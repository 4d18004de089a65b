package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"strings"
	"time"
	"unicode"

	"hutch/internal/sandbox"
)

const (
	// Older SDKs refuse a key that is not this prefix and hex digits.
	keyPrefix = "e2b_"
	keyBytes  = 20
	hintChars = len(keyPrefix) + 6

	maxKeyName = 128

	// keyCacheTime is how long a key that another server revoked may still work here.
	keyCacheTime = 5 * time.Second
)

var errUnknownKey = sandbox.Errorf(sandbox.ErrUnauthenticated, "the API key is unknown or revoked")

type knownKey struct {
	key   *sandbox.Key
	until time.Time
}

// Identify returns what is kept of an API key.
func (t *Teams) Identify(ctx context.Context, secret string) (*sandbox.Key, error) {
	if !strings.HasPrefix(secret, keyPrefix) {
		return nil, errUnknownKey
	}
	hash, now := hashKey(secret), time.Now()
	t.mu.Lock()
	known, revocations := t.known[hash], t.revocations
	t.mu.Unlock()
	if now.Before(known.until) {
		return known.key, nil
	}

	key, err := t.store.KeyByHash(ctx, hash)
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil, errUnknownKey
	}
	if err != nil {
		// The caller is a stranger so far, and is told nothing about the database.
		if ctx.Err() == nil {
			slog.Error("cannot look up an API key", "error", err)
		}
		return nil, sandbox.Errorf(sandbox.ErrUnavailable, "the API key cannot be checked at the moment")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.revocations == revocations {
		t.known[hash] = knownKey{key: key, until: now.Add(keyCacheTime)}
	}
	return key, nil
}

// CreateKey gives a team a new API key. The secret cannot be had again.
func (t *Teams) CreateKey(ctx context.Context, team, name string) (key *sandbox.Key, secret string, err error) {
	if len(name) > maxKeyName || strings.ContainsFunc(name, unicode.IsControl) {
		return nil, "", sandbox.Errorf(sandbox.ErrInvalid, "a key's name is one line of at most %d bytes", maxKeyName)
	}
	found, err := t.Get(ctx, team)
	if err != nil {
		return nil, "", err
	}
	var random [keyBytes]byte
	rand.Read(random[:])
	secret = keyPrefix + hex.EncodeToString(random[:])
	key = newKey(found, name, secret)
	return key, secret, t.store.CreateKey(ctx, key)
}

func newKey(team *sandbox.Team, name, secret string) *sandbox.Key {
	return &sandbox.Key{TeamID: team.ID, Name: name, Hash: hashKey(secret), Hint: secret[:hintChars]}
}

// Keys returns what is kept of a team's keys.
func (t *Teams) Keys(ctx context.Context, team string) ([]*sandbox.Key, error) {
	found, err := t.Get(ctx, team)
	if err != nil {
		return nil, err
	}
	return t.store.Keys(ctx, found.ID)
}

// RevokeKey stops a key from working: here at once, and on other servers of the
// same database within keyCacheTime.
func (t *Teams) RevokeKey(ctx context.Context, id string) error {
	defer t.forgetKeys()
	return t.store.DeleteKey(ctx, id)
}

func (t *Teams) forgetKeys() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.known)
	t.revocations++
}

// hashKey needs no salt and no stretching, since keys are random.
func hashKey(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
