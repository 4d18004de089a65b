package sandbox

import (
	"net/netip"
	"net/url"
	"testing"
)

// A name is never an address, and stays one name in a URL.
func FuzzHostname(f *testing.F) {
	for _, seed := range []string{"A.test.", "127.0.0.1", "0x7f.1", "a..b", "a.b\n", "a@b", "::1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := Hostname(text)
		if name == "" {
			return
		}
		_, notAddress := netip.ParseAddr(name)
		if u, err := url.Parse("http://" + name + "/"); err != nil || u.Hostname() != name || notAddress == nil || Hostname(name) != name {
			t.Errorf("%q gave %q", text, name)
		}
	})
}
