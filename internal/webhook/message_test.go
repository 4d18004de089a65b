package webhook

import (
	"bytes"
	"encoding/base64"
	"testing"
)

func FuzzSecret(f *testing.F) {
	f.Add(make([]byte, minSecretBytes))
	f.Add([]byte("whsec_"))
	f.Fuzz(func(t *testing.T, key []byte) {
		got, err := parseSecret(secretPrefix + base64.StdEncoding.EncodeToString(key))
		if (err == nil) != (len(key) >= minSecretBytes) || err == nil && !bytes.Equal(got, key) {
			t.Errorf("%x came back as %x, %v", key, got, err)
		}
		if got, err := parseSecret(string(key)); err == nil && len(got) < minSecretBytes {
			t.Errorf("%q gave a short key", key)
		}
	})
}
