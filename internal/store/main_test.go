package store

import (
	"errors"
	"testing"

	"hutch/internal/sandbox"
	"hutch/test/postgres"
)

func TestMain(m *testing.M) {
	defer postgres.Stop()
	m.Run()
}

// onBothURLs runs a test with the URL of an empty database of each kind.
func onBothURLs(t *testing.T, test func(t *testing.T, url string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, "") })
	t.Run("postgres", func(t *testing.T) { test(t, postgres.NewDatabase(t)) })
}

// onBoth runs a test on an empty store of each kind.
func onBoth(t *testing.T, test func(t *testing.T, s *Store)) {
	t.Helper()
	onBothURLs(t, func(t *testing.T, url string) { test(t, openStore(t, t.TempDir(), url)) })
}

func openStore(t testing.TB, dir, url string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir, url)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func addTeam(t testing.TB, s *Store, name string) *sandbox.Team {
	t.Helper()
	team := &sandbox.Team{Name: name}
	must(t, s.CreateTeam(t.Context(), team))
	return team
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
}
