package secret

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"hutch/internal/sandbox"
)

func TestEgressIsStoredWithoutItsCredentials(t *testing.T) {
	given := sandbox.Egress{
		Allow: []string{"a.test"},
		Rules: map[string][]sandbox.Rule{"a.test": {{Headers: map[string]string{"X-Key": "hidden-value"}}}, "b.test": {}},
		Proxy: &sandbox.Proxy{Address: "proxy.test:1080", Username: "user", Password: "hidden-password"},
	}
	vault := NewVault(nil, [32]byte{1})
	record := must(json.Marshal(vault.SealEgress("team", given)))
	var stored sandbox.Egress
	if err := json.Unmarshal(record, &stored); err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(record, []byte("hidden")) || bytes.Contains(stored.Sealed, []byte("hidden")) || len(stored.Rules) != 2 {
		t.Errorf("the record is %s", record)
	}
	if opened := must(vault.OpenEgress("team", stored)); !reflect.DeepEqual(opened, given) || stored.Proxy.Password != "" {
		t.Errorf("%+v opens as %+v", stored, opened)
	}
	if _, err := vault.OpenEgress("other", stored); !errors.Is(err, sandbox.ErrDamaged) {
		t.Errorf("another team gave %v", err)
	}
	if kept, err := NewVault(nil, [32]byte{2}).OpenEgress("team", stored); !errors.Is(err, sandbox.ErrDamaged) || kept.Proxy == nil {
		t.Errorf("another key gave %+v, %v", kept, err)
	}
}
