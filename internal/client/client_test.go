package client

import (
	"fmt"
	"testing"
)

func TestNoVariableLeadsToE2BsCloudUnasked(t *testing.T) {
	for domain, want := range map[string]string{"": "", "e2b.app": "", "e2b.dev": "", "hutch.example": "https://api.hutch.example"} {
		variables := map[string]string{"E2B_DOMAIN": domain, "E2B_API_KEY": "key"}
		c, err := FromEnvironment(func(name string) string { return variables[name] })
		if err != nil || (c == nil) != (want == "") || c != nil && c.URL != want {
			t.Errorf("E2B_DOMAIN=%s gave %+v, %v", domain, c, err)
		}
	}
}

func FuzzPortPair(f *testing.F) {
	for _, text := range []string{"80", "8080:80", ":80", "80:", "0", "1:2:3", "65536", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var ports, again PortPair
		if ports.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText(fmt.Appendf(nil, "%d:%d", ports.Local, ports.Guest)); err != nil || again != ports || ports.Guest == 0 {
			t.Errorf("%+v became %+v: %v", ports, again, err)
		}
	})
}
