package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The owner's lines stay, Hutch's names are there, and a second boot adds nothing.
func FuzzHosts(f *testing.F) {
	for _, seed := range []string{"", "127.0.0.1 a localhost\r\n", "# ::1 localhost", "::1#localhost\n127.0.1.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, hosts string) {
		root := t.TempDir()
		path := filepath.Join(root, "etc/hosts")
		boot := func() string {
			if err := configureNames(root); err != nil {
				t.Fatal(err)
			}
			return string(readRegular(path))
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil || os.WriteFile(path, []byte(hosts), 0o644) != nil {
			t.Fatal("the file cannot be written")
		}
		first := boot()
		if !strings.HasPrefix(first, hosts) || boot() != first || !hasHost(first, "::1", "localhost") {
			t.Errorf("%q became %q, and then %q", hosts, first, boot())
		}
	})
}
