// Package gateway serves what goes into a sandbox: E2B's envd protocol, the
// native API and the guest's own ports. It translates and keeps no durable state.
// The life of sandboxes is left to control.
//
// A guest is hostile, its agent included: nothing that comes from it is trusted
// to be small, well formed, or fit to show as a page of this origin.
package gateway

import (
	"context"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/auth"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/tunnel"
)

// agentPort is where the agent listens, and the port by which clients ask for it.
const agentPort = 49983

// Sandboxes finds the runs that requests go to.
type Sandboxes interface {
	// Route waits out a pause or a resume until ctx ends, and then fails with
	// sandbox.ErrConflict. It wakes a sandbox that wakes on traffic, unless mayWake
	// returns an error, which it passes on. Any other sandbox that is not running
	// is sandbox.ErrNotFound.
	Route(ctx context.Context, id string, mayWake func(*sandbox.Sandbox) error) (Route, error)
	// Running lists the sandboxes that run now, from memory.
	Running() []Route
	// JustStarted gives the ids of those that Running may not know of yet.
	JustStarted(ctx context.Context) ([]string, error)
	// Usage gives a sandbox's samples from a time on, oldest first.
	Usage(ctx context.Context, s *sandbox.Sandbox, since time.Time) ([]*nodev1.Sample, error)
}

// Route is the way to one run of a sandbox. Routes to the same run are equal.
type Route interface {
	Sandbox() *sandbox.Sandbox
	// Context is cancelled before the run is stopped.
	Context() context.Context
	// Dial waits while the run is frozen. It fails with sandbox.ErrNotFound if the
	// run has ended, and wraps syscall.ECONNREFUSED if nothing listens.
	Dial(ctx context.Context, port int) (net.Conn, error)
}

// Config is what a Gateway needs.
type Config struct {
	Sandboxes Sandboxes
	Master    *auth.Master
	Limits    Limits
}

// Gateway serves the requests that are for a sandbox.
type Gateway struct {
	sandboxes Sandboxes
	master    *auth.Master
	limits    Limits
	// mux holds what is served on agentPort, behind the access token.
	mux        *http.ServeMux
	rpcOptions connect.HandlerOption
	links      sync.Map // Route to *link
	misses     *missLimiter
	// owners is for the requests that have a sandbox's access token.
	owners, visitors *budget
}

// New returns a Gateway.
func New(config Config) *Gateway {
	g := &Gateway{
		sandboxes: config.Sandboxes,
		master:    config.Master,
		limits:    config.Limits.withDefaults(),
		mux:       http.NewServeMux(),
		misses:    newMissLimiter(),
	}
	g.owners, g.visitors = newBudget(g.limits.MemoryBytes), newBudget(g.limits.MemoryBytes)
	g.rpcOptions = rpcOptions(g.limits.MessageBytes)
	g.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, failure(http.StatusNotFound, "a sandbox does not serve %s %.200q", r.Method, r.URL.Path))
	})
	g.mountStatus()
	g.mountProcesses()
	g.mountFiles()
	g.mux.Handle("GET "+tunnel.Path, plainRoute(serveTunnel))
	return g
}

// Handler serves the requests that are for a sandbox, and gives the rest to api.
func (g *Gateway) Handler(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, port, addressed := address(r)
		switch {
		case addressed:
			g.serveSandbox(w, r, id, port)
		case isPreflight(r) && (asksForRouting(r) || isSigned(r)):
			answerPreflight(w, r)
		case isSigned(r):
			g.serveSignedURL(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

// Target says where in a sandbox a request goes: "agent", "interpreter" or "port".
// It is empty for one that Handler gives to the API.
func Target(r *http.Request) string {
	switch _, port, addressed := address(r); {
	case !addressed && !isSigned(r):
		return ""
	case !addressed || port == strconv.Itoa(agentPort):
		return "agent"
	case port == strconv.Itoa(interpreterPort):
		return "interpreter"
	default:
		return "port"
	}
}

var (
	// An id is long, so that a server may have a name like 01-prod.example.com.
	sandboxHost = regexp.MustCompile(`^([0-9]+)-([a-z0-9]{20,})\.`)
	sandboxID   = regexp.MustCompile(`^[\w-]{1,128}$`)
)

// address gives the sandbox and port that a request names, unchecked. The host
// comes first, so that a page from one sandbox cannot borrow its origin to another.
func address(r *http.Request) (id, port string, addressed bool) {
	if m := sandboxHost.FindStringSubmatch(strings.ToLower(r.Host)); m != nil {
		return m[2], m[1], true
	}
	id, port = r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("E2b-Sandbox-Port")
	return id, port, id != "" || port != ""
}

func (g *Gateway) serveSandbox(w http.ResponseWriter, r *http.Request, id, portText string) {
	port, err := strconv.ParseUint(portText, 10, 16)
	switch {
	case !sandboxID.MatchString(id):
		writeError(w, failure(http.StatusBadRequest, "%.200q is not a sandbox id: set E2b-Sandbox-Id", id))
	case err != nil || port == 0:
		writeError(w, failure(http.StatusBadRequest, "%.200q is not a port: set E2b-Sandbox-Port to one from 1 to 65535", portText))
	case port != agentPort:
		g.servePort(w, r, id, int(port))
	case isPreflight(r):
		answerPreflight(w, r)
	default:
		g.serveAgent(w, r, id)
	}
}
