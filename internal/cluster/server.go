package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"hutch/internal/gen/nodev1"
)

// replyGrace is for the replies that are under way when a server closes.
const replyGrace = time.Second

// Node is what a node serves to control.
type Node interface {
	nodev1.NodeServiceHandler
	Volumes() nodev1.VolumeServiceClient
	Dial(ctx context.Context, run *nodev1.Run, port int) (net.Conn, error)
}

// Server takes the calls of a cluster's other role.
type Server struct {
	web *http.Server
	// calls is read-locked by every call, and locked for good by Close.
	calls sync.RWMutex
	// closed ends the byte streams.
	closed context.Context
	close  context.CancelFunc
}

// NewNodeServer serves a node to control.
func NewNodeServer(self *Identity, node Node, images nodev1.ImageServiceHandler) *Server {
	mux := http.NewServeMux()
	s := newServer(self, controlName, mux)
	mux.Handle(nodev1.NewNodeServiceHandler(node))
	mux.Handle(nodev1.NewVolumeServiceHandler(node.Volumes()))
	mux.Handle(nodev1.NewImageServiceHandler(images))
	mux.HandleFunc("GET "+dialPath, func(w http.ResponseWriter, r *http.Request) { s.serveDial(w, r, node) })
	return s
}

func newServer(self *Identity, callers string, handler http.Handler) *Server {
	s := &Server{}
	s.closed, s.close = context.WithCancel(context.Background())
	s.web = &http.Server{
		TLSConfig: self.serverTLS(callers), HTTP2: calls, ReadHeaderTimeout: 2 * connectPatience,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !s.calls.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer s.calls.RUnlock()
			handler.ServeHTTP(w, r)
		}),
	}
	return s
}

// Listen opens the address of a Server.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	return (&net.ListenConfig{KeepAliveConfig: keepAlive}).Listen(ctx, "tcp", address)
}

// Serve returns nil after Close.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.web.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close returns once no call is under way, and none can follow.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), replyGrace)
	defer cancel()
	_ = s.web.Shutdown(ctx) // A long poll never ends by itself.
	err := s.web.Close()
	s.close()
	s.calls.Lock()
	return err
}
