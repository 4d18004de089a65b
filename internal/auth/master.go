// Package auth says who is calling: it derives tokens from the master key and
// finds the team behind an API key. What a caller may then do is left to the
// packages that serve it.
package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// MasterKeySize is the length of a master key in bytes.
const MasterKeySize = 32

// A Purpose keeps a token from working anywhere but where it was meant to.
// Tokens are handed to users, so the values never change.
type Purpose string

// The purposes of tokens, each with the subject that it is made for.
const (
	SandboxAccess Purpose = "sandbox-access" // a sandbox's id
	Traffic       Purpose = "traffic"        // a sandbox's id
	Volume        Purpose = "volume"         // a volume's id
	Upload        Purpose = "upload"         // all that an upload URL grants
	Admin         Purpose = "admin"          // nothing
	Fingerprint   Purpose = "fingerprint"    // a request, which may hold secrets
	Installation  Purpose = "installation"   // a database's id

	storedSecrets Purpose = "stored-secrets"
	sealedReplies Purpose = "sealed-replies"
)

// Master derives every token of one installation, so that none is stored.
type Master struct {
	key [MasterKeySize]byte
}

// NewMaster returns the Master that has the given key.
func NewMaster(key [MasterKeySize]byte) *Master {
	return &Master{key: key}
}

// Token returns the token for a subject: 64 hex digits, the same every time.
func (m *Master) Token(purpose Purpose, subject string) string {
	return hex.EncodeToString(m.derive(purpose, subject))
}

// Check reports, in constant time, whether token is the one for the subject.
func (m *Master) Check(purpose Purpose, subject, token string) bool {
	return hmac.Equal([]byte(token), []byte(m.Token(purpose, subject)))
}

// SecretsKey returns the key that encrypts stored secrets.
func (m *Master) SecretsKey() [32]byte {
	return [32]byte(m.derive(storedSecrets, ""))
}

// Format keeps the key out of logs and error messages.
func (*Master) Format(f fmt.State, _ rune) {
	_, _ = f.Write([]byte("auth.Master"))
}

func (m *Master) derive(purpose Purpose, subject string) []byte {
	mac := hmac.New(sha256.New, m.key[:])
	mac.Write([]byte(string(purpose) + "\x00" + subject))
	return mac.Sum(nil)
}

// BucketClaim is the text that ties a bucket to a database and this master key.
func (m *Master) BucketClaim(database string) string {
	return fmt.Sprintf("database %s\nmaster key %s\n", database, m.Token(Installation, database))
}
