package buildstep

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Adding an account keeps every byte of the others, and gives it a number of its own.
func FuzzAccountTable(f *testing.F) {
	f.Add("", "00")
	f.Add("root:x:0:0::/root:/bin/sh\r\n# a note\n\n+::::::\nuser:x:1000:1000::/home/user:", "new")
	f.Add("", "1000")
	f.Fuzz(func(t *testing.T, text, name string) {
		file := filepath.Join(t.TempDir(), "passwd")
		read := func() *table {
			users, err := readTable(file)
			if err != nil {
				t.Fatal(err)
			}
			return users
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		users := read()
		if users.find(name, homeField+1) != nil || !isAccountSpec(name) || strings.Contains(name, ":") {
			return
		}
		before := *users
		row := users.add(name, "user", func(name string) []string { return []string{"", "", "/home/" + name, "/bin/sh"} })
		if _, isNumber := parseID(name); !isNumber && before.find(row[idField], idField+1) != nil {
			t.Errorf("%q has a number that is taken", row)
		}
		if err := users.write(0o600); err != nil {
			t.Fatal(err)
		}
		if written, _ := os.ReadFile(file); !strings.HasPrefix(string(written), text) || !slices.Equal(read().find(name, homeField+1), row) {
			t.Errorf("adding %q to %q gave %q", name, text, written)
		}
	})
}
