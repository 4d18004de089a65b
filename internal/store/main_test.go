package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"hutch/internal/sandbox"
)

var (
	postgresAddress = sync.OnceValues(startPostgres)
	stopPostgres    = func() {}
)

func TestMain(m *testing.M) {
	code := m.Run()
	stopPostgres()
	os.Exit(code)
}

// startPostgres runs a server of Debian's package on loopback.
func startPostgres() (string, error) {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(programs) == 0 {
		return "", errors.New("these tests need Debian's postgresql package")
	}
	dir, err := os.MkdirTemp("", "hutch-postgres")
	if err != nil {
		return "", err
	}
	stopPostgres = func() { _ = os.RemoveAll(dir) }
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root.
		account, err := user.Lookup("postgres")
		if err != nil {
			return "", err
		}
		uid, _ := strconv.ParseUint(account.Uid, 10, 31)
		gid, _ := strconv.ParseUint(account.Gid, 10, 31)
		attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := os.Chown(dir, int(uid), int(gid)); err != nil {
			return "", err
		}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(context.Background(), filepath.Join(filepath.Dir(programs[0]), name), args...)
		cmd.Dir, cmd.SysProcAttr = dir, attributes
		return cmd
	}
	if out, err := command("initdb", "-D", dir, "-U", "hutch", "-A", "trust", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		return "", fmt.Errorf("initdb: %w: %s", err, out)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := listener.Addr().String()
	_ = listener.Close()
	host, port, _ := net.SplitHostPort(address)
	server := command("postgres", "-D", dir, "-h", host, "-p", port, "-k", "", "-F")
	if err := server.Start(); err != nil {
		return "", err
	}
	stopPostgres = func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := administer(address, "SELECT 1"); err == nil || time.Now().After(deadline) {
			return address, err
		}
	}
}

func postgresURL(address, database string) string {
	return "postgres://hutch@" + address + "/" + database + "?sslmode=disable"
}

func administer(address, statement string) error {
	db, err := sql.Open("pgx", postgresURL(address, "postgres"))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(context.Background(), statement)
	return errors.Join(err, db.Close())
}

// onBothURLs runs a test with the URL of an empty database of each kind.
func onBothURLs(t *testing.T, test func(t *testing.T, url string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, "") })
	t.Run("postgres", func(t *testing.T) {
		address, err := postgresAddress()
		must(t, err)
		database := "test" + sandbox.NewID()
		must(t, administer(address, "CREATE DATABASE "+database+" STRATEGY FILE_COPY"))
		test(t, postgresURL(address, database))
	})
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
