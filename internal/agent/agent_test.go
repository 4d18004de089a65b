package agent

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"hutch/internal/gen/guestv1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startAgent serves peer on loopback and returns the address.
func startAgent(t *testing.T, peer string) string {
	t.Helper()
	listener := must(listen("127.0.0.1:0", netip.MustParseAddr(peer)))
	t.Cleanup(func() { _ = listener.Close() })
	go func(a *agent) { _ = a.serve(listener) }(newAgent(t.TempDir()))
	return listener.Addr().String()
}

func guestClient(address string) guestv1.GuestServiceClient {
	return guestv1.NewGuestServiceClient(&http.Client{Transport: &http.Transport{}}, "http://"+address)
}

func TestOnlyTheNodeIsServed(t *testing.T) {
	if _, err := guestClient(startAgent(t, "127.0.0.1")).Ping(t.Context(), &guestv1.PingRequest{}); err != nil {
		t.Errorf("the node was refused: %v", err)
	}
	if _, err := guestClient(startAgent(t, "127.0.0.2")).Ping(t.Context(), &guestv1.PingRequest{}); err == nil {
		t.Error("another peer was served")
	}
}

func TestClaimDropsOlderConnections(t *testing.T) {
	address := startAgent(t, "127.0.0.1")
	older := must(new(net.Dialer).DialContext(t.Context(), "tcp", address))
	defer older.Close()
	must(guestClient(address).Claim(t.Context(), &guestv1.ClaimRequest{SandboxId: "a"}))
	if _, err := older.Read(make([]byte, 1)); err == nil {
		t.Error("the older connection is still served")
	}
}

func TestTunnel(t *testing.T) {
	address := startAgent(t, "127.0.0.1")
	server := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	go func() {
		conn := must(server.Accept())
		_ = server.Close()
		defer conn.Close()
		must(fmt.Fprintf(conn, "got %s", must(io.ReadAll(conn))))
	}()
	port := netip.MustParseAddrPort(server.Addr().String()).Port()
	open := func() (*net.TCPConn, *bufio.Reader, string) {
		conn := must(net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))))
		t.Cleanup(func() { _ = conn.Close() })
		must(fmt.Fprintf(conn, "CONNECT localhost:%d HTTP/1.1\r\nHost: localhost\r\n\r\nearly", port))
		reader := bufio.NewReader(conn)
		return conn, reader, must(reader.ReadString('\n'))
	}

	conn, reader, status := open()
	must(io.WriteString(conn, " late"))
	_ = conn.CloseWrite()
	if got := status + string(must(io.ReadAll(reader))); got != "HTTP/1.1 200 OK\r\n\r\ngot early late" {
		t.Errorf("the tunnel gave %q", got)
	}
	if _, _, status := open(); status != "HTTP/1.1 502 Bad Gateway\r\n" {
		t.Errorf("a closed port gave %q", status)
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got := string(readRegular(path)); got != want {
		t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func TestConfigureNames(t *testing.T) {
	root := t.TempDir()
	must(0, replaceFile(root+"/etc/hosts", []byte("127.0.0.1 mine localhost")))
	must(0, os.Symlink("../run/missing", root+"/etc/resolv.conf"))
	for range 2 {
		must(0, configureNames(root))
		wantFile(t, root+"/etc/hosts", "127.0.0.1 mine localhost\n::1\tlocalhost\n127.0.1.1\tsandbox\n")
		wantFile(t, root+"/etc/resolv.conf", "nameserver 169.254.77.1\n")
	}
}

func TestTrustFollowsTheLatestClaim(t *testing.T) {
	root := t.TempDir()
	bundle := filepath.Join(root, systemBundles[0])
	must(0, replaceFile(bundle, []byte("public\n")))
	for _, step := range []struct{ certificates, bundle string }{
		{"", "public\n"}, {"first", "public\n\nfirst\n"}, {"first", "public\nfirst\n"}, {"second\n", "public\nsecond\n"}, {"", "public\n"},
	} {
		env := must((&trust{root: root}).install([]byte(step.certificates)))
		wantFile(t, bundle, step.bundle)
		if (env["REQUESTS_CA_BUNDLE"] != "" && env["NODE_EXTRA_CA_CERTS"] != "") != (step.certificates != "") {
			t.Errorf("certificates %q gave variables %v", step.certificates, env)
		}
	}
}
