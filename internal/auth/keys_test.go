package auth

import (
	"errors"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

func teamWithKey(t *testing.T) (teams *Teams, key *sandbox.Key, secret string) {
	t.Helper()
	st, err := store.Open(t.Context(), t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = st.Close() })
	teams = NewTeams(st)
	if _, err := teams.Create(t.Context(), "red", sandbox.Quota{}); err != nil {
		t.Fatal(err)
	}
	if key, secret, err = teams.CreateKey(t.Context(), "red", ""); err != nil {
		t.Fatal(err)
	}
	wantAuthentication(t, teams, secret, nil)
	return teams, key, secret
}

func wantAuthentication(t *testing.T, teams *Teams, secret string, want error) {
	t.Helper()
	if _, err := teams.Identify(t.Context(), secret); !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestKeyIsOfTheFormThatOlderSDKsDemand(t *testing.T) {
	teams, key, secret := teamWithKey(t)
	if !regexp.MustCompile(`^e2b_[0-9a-f]{40}$`).MatchString(secret) {
		t.Errorf("the key is %q", secret)
	}
	for _, wrong := range []string{"", key.Hash, key.Hint, secret + "0"} {
		wantAuthentication(t, teams, wrong, sandbox.ErrUnauthenticated)
	}
}

func TestCachedKeyNeedsNoStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		teams, _, secret := teamWithKey(t)
		_ = teams.store.Close()
		wantAuthentication(t, teams, secret, nil)
		time.Sleep(keyCacheTime)
		wantAuthentication(t, teams, secret, sandbox.ErrUnavailable)
	})
}

func TestRevokedKeyStopsAtOnceHereAndSoonElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		here, key, secret := teamWithKey(t)
		elsewhere := NewTeams(here.store)
		wantAuthentication(t, elsewhere, secret, nil)
		if err := here.RevokeKey(t.Context(), key.ID); err != nil {
			t.Fatal(err)
		}
		wantAuthentication(t, here, secret, sandbox.ErrUnauthenticated)
		time.Sleep(keyCacheTime)
		wantAuthentication(t, elsewhere, secret, sandbox.ErrUnauthenticated)
	})
}

func TestFirstKeyIsKeptUntilRevoked(t *testing.T) {
	teams, _, _ := teamWithKey(t)
	firstKey := func(kept string) string {
		key, err := teams.FirstKey(t.Context(), kept)
		if err != nil {
			t.Fatal(err)
		}
		wantAuthentication(t, teams, key, nil)
		return key
	}
	first := firstKey("")
	if firstKey(first) != first {
		t.Error("a key that works was replaced")
	}
	if removed, err := teams.Revoke(t.Context(), FirstTeam); err != nil || !removed {
		t.Fatal(removed, err)
	}
	firstKey(first)
	wantAuthentication(t, teams, first, sandbox.ErrUnauthenticated)
}
