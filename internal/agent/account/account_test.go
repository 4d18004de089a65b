package account

import (
	"os"
	"path"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func writeTable(t *testing.T, root, name, content string) {
	t.Helper()
	if err := os.MkdirAll(path.Join(root, "etc"), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path.Join(root, "etc", name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestLookup(t *testing.T) {
	root := t.TempDir()
	writeTable(t, root, "passwd", "# comment\nbroken\nuser:x:1000:1000::/home/user/:/bin/bash\r\nuser:x:1:1::/:\n")
	writeTable(t, root, "group", "user:x:1000:user\nsudo:x:27:other,user\nstaff:x:50:\n")
	directory := NewDirectory(root)

	for _, test := range []struct {
		name     string
		defaults Defaults
		want     *Account
	}{
		{"", Defaults{User: "user"}, &Account{"user", 1000, 1000, []uint32{1000, 27}, "/home/user", "/home/user", Names{}}},
		{"", Defaults{User: "1000:staff", Workdir: "/app"}, &Account{"user", 1000, 50, []uint32{50, 1000, 27}, "/home/user", "/app", Names{}}},
		{"", Defaults{User: "7:8"}, &Account{"7", 7, 8, []uint32{8}, "/", "/", Names{}}},
		{"root", Defaults{User: "gone"}, &Account{"root", 0, 0, []uint32{0}, "/root", "/root", Names{}}},
		{"", Defaults{User: "gone"}, nil},
		{"1000", Defaults{}, nil},
	} {
		directory.SetDefaults(test.defaults)
		got, err := directory.Lookup(test.name)
		if diff := cmp.Diff(test.want, got, cmpopts.IgnoreFields(Account{}, "Names")); diff != "" {
			t.Errorf("Lookup(%q) with %+v: %s", test.name, test.defaults, diff)
		}
		if test.want == nil && connect.CodeOf(err) != connect.CodeInvalidArgument {
			t.Errorf("Lookup(%q) with %+v: error %v", test.name, test.defaults, err)
		}
	}
}

func TestAccountAddedLater(t *testing.T) {
	root := t.TempDir()
	writeTable(t, root, "passwd", "root:x:0:0::/root:\n")
	directory := NewDirectory(root)
	if _, err := directory.Lookup("ada"); err == nil || !strings.Contains(err.Error(), "'ada'") {
		t.Fatalf("error %v does not name the account", err)
	}
	writeTable(t, root, "passwd", "root:x:0:0::/root:\nada:x:5:5::/home/ada:\n")
	if _, err := directory.Lookup("ada"); err != nil {
		t.Fatal(err)
	}
	if names := directory.Names(); names.User(5) != "ada" || names.Group(5) != "5" {
		t.Errorf("names of 5: %q, %q", names.User(5), names.Group(5))
	}
}

var someone = &Account{Home: "/home/user", Workdir: "/app"}

func TestResolve(t *testing.T) {
	for name, want := range map[string]string{
		"": "/app", ".": "/home/user", "~": "/home/user", "~/": "/home/user", "~//a": "/home/user/a",
		"a/~": "/home/user/a/~", "../../..": "/", "/a//b/": "/a/b", "~root": "", "a\x00": "",
	} {
		if got, err := someone.Resolve(name); got != want || (err != nil) != (want == "") {
			t.Errorf("Resolve(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
}

func FuzzResolve(f *testing.F) {
	for _, seed := range []string{"", "~", "~/../x", "~x", "//a/./b", "a\n\xff", "\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		got, err := someone.Resolve(name)
		if err != nil {
			if connect.CodeOf(err) != connect.CodeInvalidArgument || name[0] != '~' && !strings.Contains(name, "\x00") {
				t.Fatalf("Resolve(%q): %v", name, err)
			}
			return
		}
		if again, _ := someone.Resolve(got); again != got || !path.IsAbs(got) {
			t.Fatalf("Resolve(%q) = %q, which resolves to %q", name, got, again)
		}
		staysHome := name != "" && name[0] != '/' && !strings.Contains(name, "..")
		if staysHome && !strings.HasPrefix(got+"/", "/home/user/") {
			t.Fatalf("Resolve(%q) = %q, outside home", name, got)
		}
	})
}

func FuzzParseEntries(f *testing.F) {
	f.Add("root:x:0:0::/root:/bin/sh\n:::::\na:x:4294967295:1::/:\nsudo:x:27:a,b")
	f.Fuzz(func(t *testing.T, content string) {
		for _, parse := range []func([]string) (entry, bool){parseUser, parseGroup} {
			all := parseEntries(content, parse)
			for name, e := range all.byName {
				if _, ok := all.byID[e.id]; !ok || name == "" || !strings.Contains(content, name+":") {
					t.Fatalf("entry %+v does not come from %q", e, content)
				}
			}
		}
	})
}
