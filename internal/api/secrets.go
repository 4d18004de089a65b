package api

import (
	"fmt"
	"net/http"

	"hutch/internal/gen/networkapi"
	"hutch/internal/sandbox"
)

func (h network) ListSecrets(w http.ResponseWriter, r *http.Request, params networkapi.ListSecretsParams) {
	wanted, err := parsePage(params.Limit, params.NextToken)
	if err != nil {
		writeError(w, r, err)
		return
	}
	found, next, err := h.vault.List(r.Context(), teamID(r), wanted)
	if err != nil {
		writeError(w, r, err)
		return
	}
	setNextPage(w, next)
	writeJSON(w, http.StatusOK, convertEach(found, describeSecret))
}

func (h network) CreateSecret(w http.ResponseWriter, r *http.Request) {
	var body networkapi.NewSecret
	if readJSON(w, r, &body) {
		created, err := h.vault.Create(r.Context(), teamID(r), body.Name, body.Value, valueOr(body.Metadata, nil))
		if err == nil {
			noteCreated(r, created.ID)
		}
		writeSecret(w, r, http.StatusCreated, created, h.spread(w, r, err))
	}
}

func (h network) GetSecret(w http.ResponseWriter, r *http.Request, idOrName string) {
	found, err := h.vault.Get(r.Context(), teamID(r), idOrName)
	writeSecret(w, r, http.StatusOK, found, err)
}

func (h network) UpdateSecret(w http.ResponseWriter, r *http.Request, idOrName string) {
	var body networkapi.SecretUpdate
	if readJSON(w, r, &body) {
		updated, err := h.vault.Update(r.Context(), teamID(r), idOrName, body.Value, valueOr(body.Metadata, nil))
		writeSecret(w, r, http.StatusOK, updated, h.spread(w, r, err))
	}
}

func (h network) DeleteSecret(w http.ResponseWriter, r *http.Request, idOrName string) {
	writeOutcome(w, r, h.spread(w, r, h.vault.Delete(r.Context(), teamID(r), idOrName)))
}

// spread takes a change of secrets to the running sandboxes, unless it failed.
func (h network) spread(w http.ResponseWriter, r *http.Request, failed error) error {
	if failed != nil {
		return failed
	}
	if err := h.control.RefreshPolicies(r.Context(), teamID(r)); err != nil {
		// An SDK's second try would find the secret made, or gone, and report that instead.
		w.Header().Set("Should-Retry", "false")
		return fmt.Errorf("the change is stored, but not every running sandbox has it yet: %w", err)
	}
	return nil
}

func writeSecret(w http.ResponseWriter, r *http.Request, status int, secret *sandbox.Secret, err error) {
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, status, describeSecret(secret))
}

func describeSecret(secret *sandbox.Secret) networkapi.Secret {
	return networkapi.Secret{
		SecretID: secret.ID, Name: secret.Name, CurrentVersion: secret.Version, Metadata: secret.Metadata,
		CreatedAt: secret.CreatedAt, UpdatedAt: secret.UpdatedAt,
	}
}
