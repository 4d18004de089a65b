package sandbox

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

func FuzzParseHeaderValue(f *testing.F) {
	for _, seed := range []string{"", "$5 ${HOME}", "Bearer ${e2b.secrets.a.b}${e2b.identity.tokens.c} d", "${e2b.secrets.}", "${e2b.secrets.${e2b.secrets.a}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		parts, err := ParseHeaderValue(value)
		if err != nil {
			if !errors.Is(err, ErrInvalid) || !strings.Contains(value, placeholderPrefix) {
				t.Errorf("%q gave %v", value, err)
			}
			return
		}
		var joined strings.Builder
		for _, part := range parts {
			switch {
			case part.Secret != "":
				joined.WriteString("${e2b.secrets." + part.Secret + "}")
			case part.Token != "":
				joined.WriteString("${e2b.identity.tokens." + part.Token + "}")
			case !strings.Contains(part.Text, placeholderPrefix):
				joined.WriteString(part.Text)
			}
		}
		if joined.String() != value {
			t.Errorf("%q gave %+v", value, parts)
		}
	})
}

// What passes here goes to a node as text, which must read it the same way.
func FuzzAllowEntry(f *testing.F) {
	for _, seed := range []string{"10.1.2.3/8", "::ffff:10.0.0.1", "::ffff:10.0.0.0/104", "::ffff:0:0/64", "fe80::1%eth0", "*", "*.Example.com.", "*.*.a", "*.", "1.2.3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		prefix, isRange := ParseRange(text)
		if again, err := netip.ParsePrefix(prefix.String()); isRange && (err != nil || again != prefix.Masked() || again.Addr().Is4In6()) {
			t.Errorf("%q gave %v", text, prefix)
		}
		pattern := DomainPattern(text)
		if DomainPattern(pattern) != pattern || strings.LastIndex(pattern, "*") > 0 || isRange && pattern != "" {
			t.Errorf("%q gave %q", text, pattern)
		}
	})
}
