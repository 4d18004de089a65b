package store

import (
	"fmt"
	"sync"
	"testing"

	"hutch/internal/sandbox"
)

func TestSecrets(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team, other := t.Context(), addTeam(t, s, "a").ID, addTeam(t, s, "b").ID
		secret := &sandbox.Secret{ID: "sec_1", TeamID: team, Name: "key", Metadata: map[string]string{"a": "b"}}
		must(t, s.CreateSecret(ctx, secret, []byte{0, 0xff}, 2))
		wantError(t, s.CreateSecret(ctx, &sandbox.Secret{ID: "sec_2", TeamID: team, Name: "key"}, []byte{1}, 2), sandbox.ErrConflict)
		wantError(t, s.CreateSecret(ctx, &sandbox.Secret{ID: "sec_2", TeamID: team, Name: "more"}, []byte{1}, 1), sandbox.ErrQuota)
		listed, _, err := s.Secrets(ctx, team, sandbox.Page{})
		must(t, err)
		wantEqual(t, listed, []*sandbox.Secret{secret})

		updated, err := s.UpdateSecret(ctx, team, secret.ID, []byte{0xfe, 0}, nil)
		must(t, err)
		wantEqual(t, []any{updated.Version, updated.Metadata}, []any{int64(2), secret.Metadata})
		updated, err = s.UpdateSecret(ctx, team, secret.ID, []byte{0xfd, 0}, map[string]string{})
		must(t, err)
		wantEqual(t, len(updated.Metadata), 0)
		id, sealed, err := s.SealedSecret(ctx, team, "key")
		must(t, err)
		wantEqual(t, []any{id, sealed}, []any{secret.ID, []byte{0xfd, 0}})

		_, _, err = s.SealedSecret(ctx, other, secret.ID)
		wantError(t, err, sandbox.ErrNotFound)
		_, err = s.UpdateSecret(ctx, other, secret.ID, []byte{1}, nil)
		wantError(t, err, sandbox.ErrNotFound)
		wantError(t, s.DeleteSecret(ctx, other, "key"), sandbox.ErrNotFound)
		wantError(t, s.DeleteTeam(ctx, team), errReference)
		must(t, s.DeleteSecret(ctx, team, "key"))
		must(t, s.DeleteTeam(ctx, team))
	})
}

func TestSecretsMadeAtOnceKeepToTheLimit(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		for round := range 5 {
			team := addTeam(t, s, fmt.Sprint("team", round)).ID
			var creates sync.WaitGroup
			for i := range maxConnections {
				creates.Go(func() {
					_ = s.CreateSecret(t.Context(), &sandbox.Secret{ID: sandbox.NewID(), TeamID: team, Name: fmt.Sprint(i)}, []byte{1}, 1)
				})
			}
			creates.Wait()
			listed, _, err := s.Secrets(t.Context(), team, sandbox.Page{})
			must(t, err)
			wantEqual(t, len(listed), 1)
		}
	})
}
