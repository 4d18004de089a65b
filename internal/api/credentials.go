package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"hutch/internal/auth"
	"hutch/internal/lobby"
)

type teamKey struct{}

// teamID is the team whose key came with a request to one of teamRoutes.
func teamID(r *http.Request) string {
	return r.Context().Value(teamKey{}).(string)
}

// teamRoutes need a team's API key, but for the exempt patterns, whose handlers
// check a credential of their own.
func (s *Server) teamRoutes(exempt ...string) routes {
	return routes{&s.router, func(pattern string, next http.HandlerFunc) http.HandlerFunc {
		if slices.Contains(exempt, pattern) {
			return next
		}
		if changesSandbox(pattern) {
			next = s.idempotent(next)
		}
		return s.requireTeam(next)
	}}
}

// openRoutes leave credentials to their handlers.
func (s *Server) openRoutes() routes {
	return routes{&s.router, func(_ string, next http.HandlerFunc) http.HandlerFunc { return next }}
}

func (s *Server) adminRoutes() routes {
	return routes{&s.router, func(_ string, next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if !s.master.Check(auth.Admin, "", bearerToken(r)) {
				writeError(w, r, failure(http.StatusUnauthorized, "the admin API needs the bearer token that `hutch keys admin` prints"))
				return
			}
			callOf(r).Admin = true
			lobby.Admit(r.Context(), "")
			next(w, r)
		}
	}}
}

func (s *Server) requireTeam(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key := apiKey(r)
		if key == "" {
			writeError(w, r, failure(http.StatusUnauthorized, "send an API key, as X-API-KEY or as a bearer token"))
			return
		}
		call := callOf(r)
		if err := s.identify(r, key, call); err != nil {
			writeError(w, r, err)
			return
		}
		lobby.Admit(r.Context(), call.TeamID)
		next(w, r.WithContext(context.WithValue(r.Context(), teamKey{}, call.TeamID)))
	}
}

// identify notes in call whom the key stands for. The admin token,
// which could make a key for any team, stands for the one that it names.
func (s *Server) identify(r *http.Request, key string, call *Call) error {
	if name := r.Header.Get("Hutch-Team"); name != "" && isText(name) && s.master.Check(auth.Admin, "", key) {
		team, err := s.teams.Get(r.Context(), name)
		if err != nil {
			return err
		}
		call.TeamID, call.Admin = team.ID, true
		return nil
	}
	known, err := s.teams.Identify(r.Context(), key)
	if err != nil {
		return err
	}
	call.TeamID, call.KeyID = known.TeamID, known.ID
	return nil
}

func apiKey(r *http.Request) string {
	return cmp.Or(r.Header.Get("X-Api-Key"), bearerToken(r))
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
