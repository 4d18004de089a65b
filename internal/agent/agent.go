// Package agent is the first process of a guest: it serves the native API to
// the node and to nobody else. JSON, compression and credentials are left to
// the gateway, because work inside a guest is dear.
//
// A thousand agents share a machine and any of them may be saved at any moment,
// so an idle agent runs no timer, and all that it learns of its sandbox comes
// from the latest claim.
package agent

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"connectrpc.com/connect"

	"hutch/internal/agent/account"
	"hutch/internal/agent/child"
	"hutch/internal/agent/files"
	"hutch/internal/agent/process"
	"hutch/internal/gen/guestv1"
)

const listenAddress = ":49983"

// nodeAddress is the guest's router, its DNS server and the agent's one client.
var nodeAddress = netip.MustParseAddr("169.254.77.1")

// Run boots the guest and serves until it is destroyed.
func Run() error {
	if os.Getpid() != 1 {
		return errors.New("this program is the init of a sandbox and runs nowhere else")
	}
	syscall.Umask(0o022)
	child.BecomeInit()

	// A guest with a full disk must still boot, or nobody could repair it.
	if err := configureNames("/"); err != nil {
		slog.Warn("name resolution is not set up", "error", err)
	}
	if err := prepareTmp(); err != nil {
		slog.Warn("/tmp is not set up", "error", err)
	}

	// Tunnels come over the link, and so do all calls of a node that knows no door.
	listener, err := listen(listenAddress, nodeAddress)
	if err != nil {
		return err
	}
	door, err := openDoor()
	if err != nil {
		return err
	}
	return newAgent("/").serve(listener, door)
}

type agent struct {
	accounts    *account.Directory
	connections *connections
	interpreter *interpreter

	// mu guards the latest claim, with its certificates and volumes.
	mu     sync.Mutex
	claim  *guestv1.ClaimRequest
	trust  *trust
	mounts mounts
}

// newAgent makes the agent of a guest whose /etc lies under root.
func newAgent(root string) *agent {
	accounts := account.NewDirectory(root)
	return &agent{
		accounts:    accounts,
		interpreter: newInterpreter(root, accounts),
		connections: newConnections(),
		trust:       &trust{root: root},
	}
}

func (a *agent) routes() *http.ServeMux {
	uncompressed := connect.WithCompression("gzip", nil, nil)
	mux := http.NewServeMux()
	mux.Handle(guestv1.NewGuestServiceHandler(a, uncompressed))
	process.Mount(mux, a.accounts, uncompressed)
	files.Mount(mux, a.accounts, uncompressed)
	return mux
}

func (a *agent) serve(listeners ...net.Listener) error {
	mux := a.routes()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodConnect {
				serveTunnel(w, r)
				return
			}
			mux.ServeHTTP(w, r)
		}),
		ConnContext: a.connections.add,
		ConnState:   a.connections.observe,
	}
	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() { failed <- server.Serve(listener) }()
	}
	return <-failed
}
