package auth

import (
	"crypto/aes"
	"crypto/cipher"
)

// Seal encrypts a reply that holds tokens, so that a copy of the database alone
// gives none away. The label must be given again to Unseal.
func (m *Master) Seal(label string, plain []byte) []byte {
	return m.sealer(label).Seal(nil, nil, plain, nil)
}

// Unseal undoes Seal.
func (m *Master) Unseal(label string, sealed []byte) ([]byte, error) {
	return m.sealer(label).Open(nil, nil, sealed, nil)
}

func (m *Master) sealer(label string) cipher.AEAD {
	// Neither call fails for a key of 32 bytes.
	block, _ := aes.NewCipher(m.derive(sealedReplies, label))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
