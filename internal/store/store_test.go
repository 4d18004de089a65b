package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hutch/internal/sandbox"
)

func wantEqual(t testing.TB, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func wantRefusal(t *testing.T, dir, url, reason string) {
	t.Helper()
	if _, err := Open(t.Context(), dir, url); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got error %v, want one that says %q", err, reason)
	}
}

func TestReopensButRefusesANewerSchema(t *testing.T) {
	onBothURLs(t, func(t *testing.T, url string) {
		dir := filepath.Join(t.TempDir(), "odd ?#%name")
		must(t, os.Mkdir(dir, 0o700))
		team := addTeam(t, openStore(t, dir, url), "a")
		s := openStore(t, dir, url)
		got, err := s.Team(t.Context(), "a")
		must(t, err)
		wantEqual(t, got, team)

		_, err = s.exec(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (99999, true)`)
		must(t, err)
		wantRefusal(t, dir, url, "newer Hutch")
	})
}

func TestRefusesAnotherDatabasesDirectory(t *testing.T) {
	onBothURLs(t, func(t *testing.T, url string) {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "database-id"), []byte(sandbox.NewID()), 0o600))
		wantRefusal(t, dir, url, "belongs to another database")
	})
}

func TestSQLiteFilesArePrivate(t *testing.T) {
	s := openStore(t, t.TempDir(), "")
	for _, path := range []string{s.wal, strings.TrimSuffix(s.wal, "-wal")} {
		info, err := os.Stat(path)
		must(t, err)
		wantEqual(t, info.Mode().Perm(), os.FileMode(0o600))
	}
}

func TestSyncFindsTheLogOfALinkedFile(t *testing.T) {
	dir, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "moved.db")
	must(t, errors.Join(os.WriteFile(elsewhere, nil, 0o600), os.Symlink(elsewhere, filepath.Join(dir, "hutch.db"))))
	_, err := os.Stat(openStore(t, dir, "").wal)
	must(t, err)
}

func TestCopyLeavesOutTheTablesOfOtherTools(t *testing.T) {
	ctx, s := t.Context(), openStore(t, t.TempDir(), "")
	team := addTeam(t, s, "a")
	must(t, s.Apply(ctx, statement(`ANALYZE`), statement(`CREATE TABLE _replication (id)`)))
	must(t, s.Apply(ctx, statement(`INSERT INTO _replication VALUES (1)`)))
	to := openStore(t, t.TempDir(), "")
	must(t, s.CopyTo(ctx, to))
	teams, err := to.Teams(ctx)
	must(t, err)
	wantEqual(t, teams, []*sandbox.Team{team})
}

func TestTeamsAndKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		team := addTeam(t, s, "Acme")
		wantError(t, s.CreateTeam(ctx, &sandbox.Team{Name: "acme"}), sandbox.ErrConflict)
		_, err := s.Team(ctx, "\x00\xff")
		wantError(t, err, sandbox.ErrNotFound)

		team.Quota = sandbox.Quota{Running: 3, Lifetime: time.Hour}
		must(t, s.SetQuota(ctx, team.ID, team.Quota))
		teams, err := s.Teams(ctx)
		must(t, err)
		wantEqual(t, teams, []*sandbox.Team{team})

		first, second := &sandbox.Key{TeamID: team.ID, Hash: "1"}, &sandbox.Key{TeamID: team.ID, Hash: "2", Name: "ci"}
		must(t, s.CreateKey(ctx, first))
		must(t, s.CreateKey(ctx, second))
		must(t, s.DeleteKey(ctx, first.ID))
		wantError(t, s.DeleteKey(ctx, first.ID), sandbox.ErrNotFound)
		keys, err := s.Keys(ctx, team.ID)
		must(t, err)
		wantEqual(t, keys, []*sandbox.Key{second})

		_, err = s.EnsureTemplate(ctx, team.ID, "mine")
		must(t, err)
		wantError(t, s.DeleteTeam(ctx, team.ID), sandbox.ErrConflict)
		must(t, s.DeleteTemplate(ctx, team.ID, sandbox.Ref{Name: "mine"}))
		must(t, s.DeleteTeam(ctx, team.ID))
		_, err = s.KeyByHash(ctx, "2")
		wantError(t, err, sandbox.ErrNotFound)
	})
}
