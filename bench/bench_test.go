// Package bench times Hutch through the JavaScript SDK. The Go side starts the
// servers; run.js and the files in rows/ do the measuring.
package bench

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"hutch/test/harness"
	"hutch/test/internet"
)

func TestMain(m *testing.M) { harness.Main(m) }

func BenchmarkSDK(b *testing.B) {
	measure(b, harness.Start(b, harness.Options{MemoryMiB: 18 << 10, Pids: 30000}), "FILES=^(?!egress)")
}

// BenchmarkEgress has a server of its own, so that all other rows have default settings.
func BenchmarkEgress(b *testing.B) {
	world := internet.Attach(b, "")
	server := harness.Start(b, harness.Options{Args: []string{"--dns", internet.DNS, "--ca-file", world.CAFile}})
	measure(b, server, "FILES=^egress", "INTERNET_CA="+world.CAFile)
}

func measure(b *testing.B, server *harness.Server, env ...string) {
	b.Helper()
	floor := httptest.NewServer(newReplayer(server))
	defer floor.Close()
	usage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(server.Usage()) }))
	defer usage.Close()

	cmd := server.Command(b, "node", "bench/run.js")
	cmd.Env = append(cmd.Env, "FLOOR_URL="+floor.URL, "USAGE_URL="+usage.URL, "RUNSC_RUN="+runscCommand(b, server))
	cmd.Env = append(cmd.Env, env...)
	// A first-level bash whose input is a socket, as Node gives it, reads ~/.bashrc.
	cmd.Env = append(cmd.Env, "SHLVL=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		b.Fatal(err)
	}
}
