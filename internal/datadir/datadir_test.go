package datadir

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func open(t *testing.T, path string) *Owned {
	t.Helper()
	dir, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func TestOneOwnerAtATimeAndOneKeyForEver(t *testing.T) {
	path := t.TempDir()
	first := open(t, path)
	key, err := first.MasterKey()
	if err != nil {
		t.Fatal(err)
	}
	_, err = Open(path)
	wantError(t, err, "in use")

	_ = first.Close()
	if again, err := open(t, path).MasterKey(); err != nil || again != key {
		t.Errorf("the master key changed (%v)", err)
	}
	if other, _ := open(t, t.TempDir()).MasterKey(); other == key {
		t.Error("two directories have one master key")
	}
	if info, err := os.Stat(first.path(masterKeyFile)); err != nil || info.Mode() != 0o600 {
		t.Errorf("the master key's file is %v (%v)", info, err)
	}
}

func TestSomeoneElsesFilesAreNotTakenOver(t *testing.T) {
	dir := Dir(t.TempDir())
	if err := os.Mkdir(dir.path(Uploads), 0o755); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		_, err := Open(string(dir))
		wantError(t, err, `holds "uploads"`)
	}
}

func TestFormatsThatCannotBeReadAreRefused(t *testing.T) {
	for content, want := range map[string]string{"2\n": "newer version", "two": "format version", "": "format version"} {
		dir := Dir(t.TempDir())
		if err := os.WriteFile(dir.path(formatFile), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(string(dir))
		wantError(t, err, want)
	}
}

func TestLostMasterKeyIsNotReplaced(t *testing.T) {
	dir := open(t, t.TempDir())
	_ = dir.Close()
	if err := os.Remove(dir.path(masterKeyFile)); err != nil {
		t.Fatal(err)
	}
	_, err := open(t, string(dir.Dir)).MasterKey()
	wantError(t, err, masterKeyFile)
}

func TestAwaitServerNeverGivesAStaleAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := open(t, t.TempDir())
		if err := old.Publish(Address{URL: "old"}); err != nil {
			t.Fatal(err)
		}
		_ = old.Close()
		_, err := old.AwaitServer(t.Context())
		wantError(t, err, "no server is running")

		slow := open(t, string(old.Dir))
		time.AfterFunc(2*startGrace, func() { _ = slow.Publish(Address{URL: "new"}) })
		if got, err := old.AwaitServer(t.Context()); err != nil || got.URL != "new" {
			t.Errorf("got %v, %v", got, err)
		}
	})
}
