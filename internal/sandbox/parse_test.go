package sandbox

import "testing"

func FuzzParseRef(f *testing.F) {
	for _, seed := range []string{"base", "Team/Name:v1.2", "a/b/c", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if ref, err := ParseRef(text); err == nil {
			if again, err := ParseRef(ref.String()); err != nil || again != ref {
				t.Errorf("%q gave %+v, and then %+v, %v", text, ref, again, err)
			}
		}
	})
}

func FuzzParseRange(f *testing.F) {
	for _, seed := range []string{"10.1.2.3/8", "::ffff:10.0.0.1", "::ffff:10.0.0.0/104", "::ffff:0:0/95", "fe80::1%a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, ok := ParseRange(text); ok && (!got.IsValid() || got != got.Masked() || got.Addr().Is4In6()) {
			t.Errorf("%q gave %v, which is not in its plain form", text, got)
		}
	})
}
