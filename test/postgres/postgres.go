// Package postgres gives tests databases on a real PostgreSQL server, which it
// starts on first use.
package postgres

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

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"hutch/internal/sandbox"
)

var (
	started = sync.OnceValues(start)
	stop    = func() {}
	// halt and run stop and start the server, and leave its files.
	halt func()
	run  func() error
)

// Host is where the server listens. Set it before first use.
var Host = "127.0.0.1"

// NewDatabase returns the URL of an empty database.
func NewDatabase(t testing.TB) string {
	t.Helper()
	address, err := started()
	if err != nil {
		t.Fatal(err)
	}
	database := "test" + sandbox.NewID()
	if err := administer(address, "CREATE DATABASE "+database+" STRATEGY FILE_COPY"); err != nil {
		t.Fatal(err)
	}
	return databaseURL(address, database)
}

// Stop removes the server, if there is one. TestMain calls it last.
func Stop() { stop() }

// Crash ends the server without a checkpoint. The result starts it again.
func Crash() (restart func() error) {
	halt()
	return run
}

// start runs a server of Debian's package.
func start() (string, error) {
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(programs) == 0 {
		return "", errors.New("these tests need Debian's postgresql package")
	}
	dir, err := os.MkdirTemp("", "hutch-postgres")
	if err != nil {
		return "", err
	}
	stop = func() { _ = os.RemoveAll(dir) }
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
	if err := os.WriteFile(filepath.Join(dir, "pg_hba.conf"), []byte("host all all samenet trust\n"), 0); err != nil {
		return "", err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", Host+":0")
	if err != nil {
		return "", err
	}
	address := listener.Addr().String()
	_ = listener.Close()
	host, port, _ := net.SplitHostPort(address)
	run = func() error {
		server := command("postgres", "-D", dir, "-h", host, "-p", port, "-k", "", "-F")
		if err := server.Start(); err != nil {
			return err
		}
		halt = func() {
			_ = server.Process.Signal(syscall.SIGQUIT)
			_ = server.Wait()
		}
		stop = func() {
			halt()
			_ = os.RemoveAll(dir)
		}
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
			if err := administer(address, "SELECT 1"); err == nil || time.Now().After(deadline) {
				return err
			}
		}
	}
	return address, run()
}

func databaseURL(address, database string) string {
	return "postgres://hutch@" + address + "/" + database + "?sslmode=disable"
}

func administer(address, statement string) error {
	db, err := sql.Open("pgx", databaseURL(address, "postgres"))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(context.Background(), statement)
	return errors.Join(err, db.Close())
}
