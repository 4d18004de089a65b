// Package api serves E2B's REST API and Hutch's admin API. It translates between
// their wire formats and Go calls, and keeps no state of its own.
//
// Each file of spec/openapi has its handlers in a file here, which registers
// them with teamRoutes or openRoutes.
package api

import (
	"cmp"
	"context"
	"net/http"

	"hutch/internal/auth"
	"hutch/internal/control"
	"hutch/internal/gen/adminapi"
	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/secret"
	"hutch/internal/template"
)

// Config is what a Server needs.
type Config struct {
	Control *control.Control
	Master  *auth.Master
	Teams   *auth.Teams
	// Domain follows "<port>-<sandbox>." in the host of a guest's port.
	Domain string
	// MaxBody limits a JSON request, in bytes. Zero means DefaultMaxBody.
	MaxBody int64
	// Ready says what a create would still lack, besides what Control knows of.
	Ready func() error
	// Observe, unless nil, is told of each request before its reply is complete.
	Observe func(*Call)
}

// Server is the API's http.Handler. Add features to it before it serves.
type Server struct {
	router  router
	handler http.Handler
	control *control.Control
	master  *auth.Master
	teams   *auth.Teams
	domain  string
	maxBody int64
	ready   func() error
	// ServeNetwork and ServeTemplates set these.
	vault     *secret.Vault
	templates *template.Service
}

// New returns a Server for sandboxes, snapshots, volumes, teams and keys.
func New(config Config) *Server {
	s := &Server{
		control: config.Control,
		master:  config.Master,
		teams:   config.Teams,
		domain:  config.Domain,
		maxBody: cmp.Or(config.MaxBody, DefaultMaxBody),
		ready:   config.Ready,
	}
	s.handler = observed(&s.router, config.Observe)
	s.openRoutes().HandleFunc("GET /health", s.health)
	sandboxesapi.HandlerWithOptions(sandboxes{s}, sandboxesapi.StdHTTPServerOptions{BaseRouter: s.teamRoutes(), ErrorHandlerFunc: badParameter})
	adminapi.HandlerWithOptions(admin{s.teams}, adminapi.StdHTTPServerOptions{BaseRouter: s.adminRoutes(), ErrorHandlerFunc: badParameter})
	s.serveVolumes()
	s.serveNodes()
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), maxBodyKey{}, s.maxBody)))
}

// health succeeds once a create would.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	if s.ready != nil {
		if err := s.ready(); err != nil {
			writeError(w, r, failure(http.StatusServiceUnavailable, "%v", err))
			return
		}
	}
	if err := s.control.Healthy(r.Context()); err != nil {
		// Anyone may ask, so the cause goes to the log alone.
		logFailure(r, err)
		writeError(w, r, failure(http.StatusServiceUnavailable, "sandboxes cannot be created now; the server's log says why"))
		return
	}
	writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}
