package store

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"hutch/internal/sandbox"
	"hutch/test/postgres"
)

// openWithDefault opens a database whose administrator has changed a setting.
func openWithDefault(t *testing.T, setting string) *Store {
	t.Helper()
	address := postgres.NewDatabase(t)
	parsed, err := url.Parse(address)
	must(t, err)
	_, err = openStore(t, t.TempDir(), address).exec(t.Context(), `ALTER DATABASE `+parsed.Path[1:]+` SET `+setting)
	must(t, err)
	return openStore(t, t.TempDir(), address)
}

func wantSetting(t *testing.T, s *Store, name, want string) {
	t.Helper()
	got, err := scanString(s.row(t.Context(), `SHOW `+name))
	must(t, err)
	wantEqual(t, got, want)
}

func TestCommitsWaitForTheDiskWhateverTheDefault(t *testing.T) {
	wantSetting(t, openWithDefault(t, "synchronous_commit = off"), "synchronous_commit", "on")
	wantSetting(t, openWithDefault(t, "synchronous_commit = remote_apply"), "synchronous_commit", "remote_apply")
}

func TestLocksOfAVanishedInstanceEnd(t *testing.T) {
	wantSetting(t, openStore(t, t.TempDir(), postgres.NewDatabase(t)), "idle_in_transaction_session_timeout", "30s")
}

func TestWritersQueueWhateverTheDefaultIsolation(t *testing.T) {
	s := openWithDefault(t, "default_transaction_isolation = 'repeatable read'")
	team := addTeam(t, s, "a")
	team.Quota.Running = 1
	must(t, s.Apply(t.Context(), statement(`SELECT 1`),
		func(ctx context.Context, _ queries) error { return s.SetQuota(ctx, team.ID, team.Quota) },
		AdmitRunning(team, 1)))
}

func TestDeadlockIsTriedAgain(t *testing.T) {
	s := openWithDefault(t, "deadlock_timeout = '10ms'")
	first, second := addTeam(t, s, "a"), addTeam(t, s, "b")
	var locked sync.WaitGroup
	locked.Add(2)
	lockBoth := func(one, other *sandbox.Team) func() error {
		const lock = `UPDATE teams SET quota = quota WHERE id = $1`
		meet := sync.OnceFunc(func() { locked.Done(); locked.Wait() })
		return func() error {
			return s.Apply(t.Context(), statement(lock, one.ID), func(context.Context, queries) error { meet(); return nil }, statement(lock, other.ID))
		}
	}
	var both errgroup.Group
	both.Go(lockBoth(first, second))
	both.Go(lockBoth(second, first))
	must(t, both.Wait())
}

func TestFindsThePrimaryAmongItsHosts(t *testing.T) {
	address, err := url.Parse(postgres.NewDatabase(t))
	must(t, err)
	silent, standby := listen(t), listen(t)
	go relayReadOnly(standby, address.Host)
	address.Host = fmt.Sprintf("%s,%s,%s", silent.Addr(), standby.Addr(), address.Host)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s, err := Open(ctx, t.TempDir(), address.String())
	must(t, err)
	must(t, s.Close())
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// relayReadOnly stands in for a standby.
func relayReadOnly(listener net.Listener, primary string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			message, _ := pgproto3.NewBackend(client, client).ReceiveStartupMessage()
			startup, ok := message.(*pgproto3.StartupMessage)
			if !ok {
				return
			}
			server, err := new(net.Dialer).DialContext(context.Background(), "tcp", primary)
			if err != nil {
				return
			}
			defer server.Close()
			startup.Parameters["default_transaction_read_only"] = "on"
			packet, _ := startup.Encode(nil)
			_, _ = server.Write(packet)
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
		}()
	}
}

func TestOutageDoesNotTellUsersWhereTheDatabaseIs(t *testing.T) {
	s := openStore(t, t.TempDir(), postgres.NewDatabase(t))
	restart := postgres.Crash()
	defer func() { must(t, restart()) }()
	// The first fails on a connection that is open, and the second to make one.
	for range 2 {
		_, err := s.KeyByHash(t.Context(), "any")
		wantError(t, err, sandbox.ErrUnavailable)
		if strings.Contains(err.Error(), postgres.Host) || strings.Contains(err.Error(), "user=") {
			t.Errorf("anyone who sends a key is told: %v", err)
		}
	}
}

func TestSilentPostgresIsGivenUpOn(t *testing.T) {
	ctx, s := t.Context(), openStore(t, t.TempDir(), postgres.NewDatabase(t))
	blocker, err := s.db.BeginTx(ctx, nil)
	must(t, err)
	defer blocker.Rollback() //nolint:errcheck // The database is thrown away.
	_, err = blocker.ExecContext(ctx, `LOCK teams`)
	must(t, err)
	s.patience = 10 * time.Millisecond
	_, rowErr := s.Team(ctx, "a")
	_, allErr := s.Teams(ctx)
	for _, err := range []error{rowErr, allErr, s.SetQuota(ctx, "a", sandbox.Quota{}), s.DeleteTeam(ctx, "a"), s.Apply(ctx, statement(`DELETE FROM teams`))} {
		wantError(t, err, sandbox.ErrUnavailable)
	}
	_, err = s.EnsureTemplate(ctx, "", "name")
	wantError(t, err, sandbox.ErrUnavailable)
}
