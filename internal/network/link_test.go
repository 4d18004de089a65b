package network

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/vishvananda/netns"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, cfg Config) *Network {
	t.Helper()
	n, err := Open(dir, cfg)
	check(t, err)
	t.Cleanup(func() { check(t, n.Close(false)) })
	return n
}

// guest stands in for a sandbox: the host's kernel runs its end of the link.
type guest struct {
	*Link
	ns netns.NsHandle
}

func newGuest(t testing.TB, n *Network) *guest {
	t.Helper()
	link, err := n.Acquire()
	check(t, err)
	g := &guest{Link: link, ns: must(netns.GetFromPath(link.NamespacePath()))}
	t.Cleanup(func() { _ = g.ns.Close() })
	return g
}

func listenIn(t testing.TB, ns netns.NsHandle, address string) (listener net.Listener) {
	t.Helper()
	check(t, inside(ns, func() (err error) {
		listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp4", address)
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// greet answers each connection to the guest's port 80 with a word and the peer's address.
func (g *guest) greet(t testing.TB, word string) {
	listener := listenIn(t, g.ns, ":80")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, word+" "+conn.RemoteAddr().(*net.TCPAddr).IP.String())
			_ = conn.Close()
		}
	}()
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
	a.greet(t, "a")
	b.greet(t, "b")
	wantGreeting(t, a.Link, "a")
	wantGreeting(t, b.Link, "b")
	if _, err := a.Dial(t.Context(), 81); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port gave %v", err)
	}
}

func TestReusedLinkIsCutOffFromItsPast(t *testing.T) {
	n := open(t, t.TempDir(), Config{})
	first := newGuest(t, n)
	listenIn(t, first.ns, ":81")
	stale := must(first.Dial(t.Context(), 81))
	defer stale.Close()
	first.Release()
	n.background.Wait()

	second := newGuest(t, n)
	for !second.ns.Equal(first.ns) {
		second = newGuest(t, n)
	}
	second.greet(t, "second")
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
	kept.greet(t, "kept")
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
