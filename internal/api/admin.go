package api

import (
	"net/http"
	"time"

	"hutch/internal/auth"
	"hutch/internal/gen/adminapi"
	"hutch/internal/sandbox"
)

// admin implements adminapi.ServerInterface.
type admin struct {
	teams *auth.Teams
}

func (h admin) ListTeams(w http.ResponseWriter, r *http.Request) {
	teams, err := h.teams.List(r.Context())
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, convertEach(teams, describeTeam))
}

func (h admin) CreateTeam(w http.ResponseWriter, r *http.Request) {
	var body adminapi.NewTeam
	if !readJSON(w, r, &body) {
		return
	}
	quota, err := changeQuota(sandbox.Quota{}, valueOr(body.Quota, adminapi.Quota{}))
	if err != nil {
		writeError(w, r, err)
		return
	}
	team, err := h.teams.Create(r.Context(), body.Name, quota)
	if err != nil {
		writeError(w, r, err)
		return
	}
	noteCreated(r, team.ID)
	writeJSON(w, http.StatusCreated, describeTeam(team))
}

func (h admin) SetQuota(w http.ResponseWriter, r *http.Request, ref string) {
	var body adminapi.Quota
	if !readJSON(w, r, &body) {
		return
	}
	team, err := h.teams.Get(r.Context(), ref)
	if err != nil {
		writeError(w, r, err)
		return
	}
	changed := *team
	if changed.Quota, err = changeQuota(team.Quota, body); err == nil {
		err = h.teams.SetQuota(r.Context(), team.ID, changed.Quota)
	}
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, describeTeam(&changed))
}

func (h admin) RevokeTeam(w http.ResponseWriter, r *http.Request, ref string) {
	removed, err := h.teams.Revoke(r.Context(), ref)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, adminapi.RevokedTeam{Removed: removed})
}

func (h admin) ListKeys(w http.ResponseWriter, r *http.Request, team string) {
	keys, err := h.teams.Keys(r.Context(), team)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, convertEach(keys, describeKey))
}

func (h admin) CreateKey(w http.ResponseWriter, r *http.Request, team string) {
	var body adminapi.NewKey
	if !readJSON(w, r, &body) {
		return
	}
	key, secret, err := h.teams.CreateKey(r.Context(), team, body.Name)
	if err != nil {
		writeError(w, r, err)
		return
	}
	noteCreated(r, key.ID)
	reply := describeKey(key)
	reply.Key = secret
	writeJSON(w, http.StatusCreated, reply)
}

func (h admin) RevokeKey(w http.ResponseWriter, r *http.Request, id string) {
	writeOutcome(w, r, h.teams.RevokeKey(r.Context(), id))
}

func changeQuota(quota sandbox.Quota, change adminapi.Quota) (sandbox.Quota, error) {
	quota.Running = valueOr(change.MaxRunning, quota.Running)
	quota.Total = valueOr(change.MaxTotal, quota.Total)
	if quota.Running < 0 || quota.Total < 0 {
		return quota, failure(http.StatusBadRequest, "maxRunning and maxTotal cannot be negative")
	}
	var err error
	if change.MaxLifetime != nil {
		quota.Lifetime, err = parseSeconds("maxLifetime", *change.MaxLifetime)
	}
	return quota, err
}

func describeTeam(team *sandbox.Team) adminapi.Team {
	return adminapi.Team{
		ID:        team.ID,
		Name:      team.Name,
		CreatedAt: team.CreatedAt.UTC(),
		Quota: adminapi.Quota{
			MaxRunning:  &team.Quota.Running,
			MaxTotal:    &team.Quota.Total,
			MaxLifetime: new(int64(team.Quota.Lifetime / time.Second)),
		},
	}
}

func describeKey(key *sandbox.Key) adminapi.Key {
	return adminapi.Key{ID: key.ID, Name: key.Name, Hint: key.Hint, CreatedAt: key.CreatedAt.UTC()}
}
