package auth

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// Users keep tokens, and stored secrets need their key, so these never change.
// The values come from `openssl dgst -sha256 -hmac`.
func TestDerivationIsStable(t *testing.T) {
	m := NewMaster([32]byte([]byte(strings.Repeat("k", 32))))
	if got := m.Token(SandboxAccess, "abc"); got != "2f2801998660e775ee62bfdc75519e300a7898235d097bc5f9660ff104904c36" {
		t.Errorf("token %s", got)
	}
	if got := fmt.Sprintf("%x", m.SecretsKey()); got != "ae425babc776fd93383c45689c41649536dc18b525dd11c85cb3180aea3ca437" {
		t.Errorf("secrets key %s", got)
	}
}

func TestTokenWorksOnlyWhereItWasMeantTo(t *testing.T) {
	m := NewMaster([32]byte{1})
	token := m.Token(SandboxAccess, "a")
	if !m.Check(SandboxAccess, "a", token) {
		t.Error("the right token was refused")
	}
	for name, accepted := range map[string]bool{
		"another subject": m.Check(SandboxAccess, "b", token),
		"another purpose": m.Check(Traffic, "a", token),
		"another master":  NewMaster([32]byte{2}).Check(SandboxAccess, "a", token),
		"a prefix":        m.Check(SandboxAccess, "a", token[:10]),
		"no token":        m.Check(SandboxAccess, "a", ""),
	} {
		if accepted {
			t.Errorf("accepted with %s", name)
		}
	}
}

func TestSealHidesAndNeedsItsLabel(t *testing.T) {
	m, plain := NewMaster([32]byte{1}), []byte("a reply with a token")
	sealed := m.Seal("a", plain)
	if got, err := m.Unseal("a", sealed); err != nil || !bytes.Equal(got, plain) || bytes.Contains(sealed, plain) {
		t.Errorf("sealed as %q, unsealed as %q, %v", sealed, got, err)
	}
	if _, err := m.Unseal("b", sealed); err == nil {
		t.Error("unsealed with another label")
	}
}
