package secret

import (
	"bytes"
	"errors"
	"testing"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

func TestValueOpensOnlyWithItsKeyAndInItsPlace(t *testing.T) {
	ctx := t.Context()
	records := must(store.Open(ctx, t.TempDir(), ""))
	defer records.Close()
	if err := records.CreateTeam(ctx, &sandbox.Team{ID: "team", Name: "team"}); err != nil {
		t.Fatal(err)
	}
	vault := NewVault(records, [32]byte{1})
	must(vault.Create(ctx, "team", "First", "the value", nil))
	second := must(vault.Create(ctx, "team", "second", "another", nil))
	if value := must(NewVault(records, [32]byte{1}).Reveal(ctx, "team", "FIRST")); value != "the value" {
		t.Errorf("got %q", value)
	}
	if _, err := NewVault(records, [32]byte{2}).Reveal(ctx, "team", "first"); !errors.Is(err, sandbox.ErrDamaged) {
		t.Errorf("another key gave %v", err)
	}
	_, sealed, err := records.SealedSecret(ctx, "team", "first")
	if err != nil || bytes.Contains(sealed, []byte("the value")) {
		t.Fatalf("the store has %q: %v", sealed, err)
	}
	must(records.UpdateSecret(ctx, "team", second.ID, sealed, nil))
	if _, err := vault.Reveal(ctx, "team", "second"); !errors.Is(err, sandbox.ErrDamaged) {
		t.Errorf("a value moved to another secret gave %v", err)
	}
}

func TestAuthorityDependsOnlyOnKeyAndTeam(t *testing.T) {
	first := NewVault(nil, [32]byte{1}).Authority("a")
	if again := NewVault(nil, [32]byte{1}).Authority("a"); !bytes.Equal(first.Certificate, again.Certificate) {
		t.Error("a restart changes the certificate")
	}
	for name, other := range map[string][]byte{
		"another team":   NewVault(nil, [32]byte{1}).Authority("b").Key,
		"another server": NewVault(nil, [32]byte{2}).Authority("a").Key,
		"identity":       NewVault(nil, [32]byte{1}).Identity(nil).Key,
	} {
		if bytes.Equal(first.Key, other) {
			t.Errorf("%s has the same key", name)
		}
	}
}
