package network

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"

	"hutch/test/internet"
)

// greet answers each connection to the guest's port 80 with a word and the peer's address.
func (g *guest) greet(word string) {
	internet.Serve(g.listen(":80"), func(conn net.Conn) {
		_, _ = io.WriteString(conn, word+" "+conn.RemoteAddr().(*net.TCPAddr).IP.String())
	})
}

func wantGreeting(t *testing.T, l *Link, word string) {
	t.Helper()
	conn, err := l.Dial(t.Context(), 80)
	check(t, err)
	defer conn.Close()
	if got, want := string(must(io.ReadAll(conn))), word+" 169.254.77.1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDialReachesItsOwnGuest(t *testing.T) {
	n := open(t, t.TempDir(), Config{})
	a, b := newGuest(t, n), newGuest(t, n)
	a.greet("a")
	b.greet("b")
	wantGreeting(t, a.Link, "a")
	wantGreeting(t, b.Link, "b")
	if _, err := a.Dial(t.Context(), 81); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port gave %v", err)
	}
}

func TestReusedLinkIsCutOffFromItsPast(t *testing.T) {
	n := open(t, t.TempDir(), Config{})
	first := newGuest(t, n)
	first.listen(":81")
	stale := must(first.Dial(t.Context(), 81))
	defer stale.Close()
	first.Release()
	n.background.Wait()

	second := newGuest(t, n)
	for !second.ns.Equal(first.ns) {
		second = newGuest(t, n)
	}
	second.greet("second")
	wantGreeting(t, second.Link, "second")
	if _, err := first.Dial(t.Context(), 80); err == nil {
		t.Error("the released link reached the next guest")
	}
	// The listener's half of this connection still exists, so a reset shows that
	// the packet never crossed the link.
	must(stale.Write([]byte("secret")))
	if _, err := stale.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a connection to the earlier guest gave %v", err)
	}
}

func TestLinksOutliveTheProcess(t *testing.T) {
	dir := t.TempDir()
	before := open(t, dir, Config{})
	kept, swept := newGuest(t, before), newGuest(t, before)
	kept.greet("kept")
	check(t, before.Close(true))

	after := open(t, dir, Config{})
	link, err := after.Adopt(kept.Name())
	check(t, err)
	after.Sweep()
	wantGreeting(t, link, "kept")
	if _, err := after.Adopt(swept.Name()); err == nil {
		t.Error("adopted a link that was swept")
	}
	if left := must(after.hub.veths()); len(left) != 1 {
		t.Errorf("%d links are left, want 1", len(left))
	}
	check(t, after.Close(false))
	if left := must(os.ReadDir(dir)); len(left) != 0 {
		t.Errorf("Close left %v", left)
	}
}

func TestManyLinksCostOneDescriptorEach(t *testing.T) {
	const count = 200
	n := open(t, t.TempDir(), Config{})
	descriptors, goroutines := len(must(os.ReadDir("/proc/self/fd"))), runtime.NumGoroutine()
	for range count {
		must(n.Acquire())
	}
	n.background.Wait()
	if grown := len(must(os.ReadDir("/proc/self/fd"))) - descriptors; grown > count+2*minSpare {
		t.Errorf("%d links took %d descriptors", count, grown)
	}
	if grown := runtime.NumGoroutine() - goroutines; grown > 2 {
		t.Errorf("%d links took %d goroutines", count, grown)
	}
	if _, err := newGuest(t, n).Dial(t.Context(), 80); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the last link gave %v", err)
	}
}

func BenchmarkNewLink(b *testing.B) {
	n := open(b, b.TempDir(), Config{})
	for b.Loop() {
		must(n.Acquire())
	}
}
