package image

import (
	"strings"
	"testing"
)

func FuzzAccounts(f *testing.F) {
	f.Add("", "")
	f.Add("node:x:1000:1000::/home/node:/bin/sh", "user:x:1000:\r\n")
	f.Add("# a\n\nuser:x:4294967296:1\n+::::::\n", "a:x:1000\na:x:1001\n")
	f.Fuzz(func(t *testing.T, passwd, group string) {
		e := editor{Tree: newTree(t, DefaultLimits, archive(file("etc/passwd", passwd), file("etc/group", group)))}
		before := e.ids("/etc/passwd")
		e.addAccounts()
		must(t, e.err)
		after := e.ids("/etc/passwd")
		_, hasRoot := after["root"]
		uid, hasUser := after["user"]
		if !hasRoot || !hasUser || !strings.HasPrefix(e.read("/etc/passwd"), passwd) || !strings.HasPrefix(e.read("/etc/group"), group) {
			t.Fatalf("the accounts became %q and %q", e.read("/etc/passwd"), e.read("/etc/group"))
		}
		if _, hadUser := before["user"]; hadUser {
			return
		}
		for name, id := range before {
			if id == uid {
				t.Errorf("user got the number of %q", name)
			}
		}
	})
}
