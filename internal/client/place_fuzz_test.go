package client

import (
	"strings"
	"testing"
)

func FuzzSplitPlace(f *testing.F) {
	for _, seed := range []string{"box:/a:b", "box:", ":a", "dir/a:b", "a", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, place string) {
		switch sandbox, path := SplitPlace(place); {
		case sandbox == "" && path == place:
		case sandbox != "" && !strings.ContainsAny(sandbox, "/:") && (place == sandbox+":"+path || place == sandbox+":" && path == "~"):
		default:
			t.Errorf("%q gave %q and %q", place, sandbox, path)
		}
		if sandbox, _ := SplitPlace("./" + place); sandbox != "" {
			t.Errorf("./%s names the sandbox %q", place, sandbox)
		}
		if sandbox, path := SplitPlace("box:/" + place); sandbox != "box" || path != "/"+place {
			t.Errorf("box:/%s gave %q and %q", place, sandbox, path)
		}
	})
}
