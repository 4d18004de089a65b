// Package interpreter runs cells of code in kernels that keep their state, and
// serves them inside a guest as E2B's code interpreter does.
//
// It holds no credential, because every copy of the guest would share it. The
// gateway checks the caller, and this server takes orders from the node alone.
//
// A guest may be saved at any moment and restored many times. So no timer runs
// while no cell does, and a kernel is brought up to the latest claim before it
// runs a caller's code.
//
// Lock order: a context's turn, the context's mu, a capture's mu, an event
// stream's mu. The registry's mu is held alone.
package interpreter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"sync/atomic"
)

const (
	listenAddress = ":49999"
	nodeAddress   = "169.254.77.1"
	runDir        = "/run/hutch-interpreter"
	defaultCwd    = "/home/user"

	maxRequestBytes = 16 << 20
)

// Run serves until the agent closes the link that it sends claims on.
func Run(agent io.ReadWriter) error {
	// More threads would only spend system calls on waking each other.
	runtime.GOMAXPROCS(2)
	listener, err := net.Listen("tcp", listenAddress) //nolint:gosec // Peers are checked by address.
	if err != nil {
		return err
	}
	_ = os.RemoveAll(runDir) // what the kernels of an earlier boot left
	s := newServer(netip.MustParseAddr(nodeAddress), runDir, defaultCwd)
	claims := json.NewDecoder(agent)
	if err := s.takeClaim(claims, agent); err != nil {
		return err
	}
	failed := make(chan error, 2)
	go func() {
		failed <- http.Serve(listener, s.handler()) //nolint:gosec // A timeout would be a timer.
	}()
	go func() {
		for {
			if err := s.takeClaim(claims, agent); err != nil {
				failed <- err
				return
			}
		}
	}()
	return <-failed
}

type server struct {
	node     netip.Addr
	claim    atomic.Pointer[claim]
	contexts *registry
}

func newServer(node netip.Addr, dir, cwd string) *server {
	s := &server{node: node}
	s.contexts = newRegistry(dir, cwd, s.claim.Load)
	return s
}

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /health", route(s.health))
	mux.Handle("POST /execute", s.fromNode(s.execute))
	mux.Handle("GET /contexts", s.fromNode(s.listContexts))
	mux.Handle("POST /contexts", s.fromNode(s.createContext))
	mux.Handle("POST /contexts/{id}/restart", s.fromNode(s.restartContext))
	mux.Handle("DELETE /contexts/{id}", s.fromNode(s.removeContext))
	return mux
}

// fromNode keeps the guest's own processes out. Cells run as root, and a web
// application that can be made to fetch a URL must not be a way to run them.
func (s *server) fromNode(next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		peer, err := netip.ParseAddrPort(r.RemoteAddr)
		if err != nil || peer.Addr().Unmap() != s.node {
			return refuse(http.StatusForbidden, "the code interpreter takes no requests from inside the sandbox")
		}
		return next(w, r)
	}
}

// health answers once Python is up with its libraries loaded, so that asking for
// it is all that a template's start command has to do.
func (s *server) health(w http.ResponseWriter, r *http.Request) error {
	python, err := s.contexts.byLanguage(languagePython)
	if err != nil {
		return err
	}
	if err := python.preload(r.Context(), preloadPython); err != nil {
		return err
	}
	return writeJSON(w, "OK")
}

func (s *server) listContexts(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, s.contexts.list())
}

func (s *server) createContext(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Language string `json:"language"`
		Cwd      string `json:"cwd"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	c, err := s.contexts.create(request.Language, request.Cwd)
	if err != nil {
		return err
	}
	// A caller that has gone never learns the id, so its context must not stay.
	if err := errors.Join(c.restart(r.Context()), r.Context().Err()); err != nil {
		s.contexts.remove(c)
		return err
	}
	return writeJSON(w, c)
}

func (s *server) restartContext(_ http.ResponseWriter, r *http.Request) error {
	c, err := s.contexts.byID(r.PathValue("id"))
	if err != nil {
		return err
	}
	return c.restart(r.Context())
}

func (s *server) removeContext(_ http.ResponseWriter, r *http.Request) error {
	c, err := s.contexts.byID(r.PathValue("id"))
	if err != nil {
		return err
	}
	s.contexts.remove(c)
	return nil
}

// A route's error is sent as plain text, which is what the SDKs show.
type route func(http.ResponseWriter, *http.Request) error

func (f route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := f(w, r)
	if err == nil {
		return
	}
	status := http.StatusInternalServerError
	if refused, ok := errors.AsType[*refusal](err); ok {
		status = refused.status
	}
	http.Error(w, err.Error(), status)
}

type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// readJSON reads the body to its end, for only then does net/http watch for the
// caller to leave.
func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "the request is larger than %d MiB", maxRequestBytes>>20)
	}
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "the request is not valid: %v", err)
	}
	return nil
}

func writeJSON(w http.ResponseWriter, value any) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(value)
}
